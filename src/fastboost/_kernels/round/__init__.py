"""The passes over the rows that a boosting round makes before and after its tree is grown."""
