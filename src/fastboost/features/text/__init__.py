"""Free text as features: a linear model's scores on TF-IDF of words, word pairs and character runs."""
