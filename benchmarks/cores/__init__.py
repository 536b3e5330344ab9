"""How a fit would use more cores than this machine has: a trace, and its replay."""
