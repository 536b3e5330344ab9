"""Gives Python the constants that `constants.pxd` declares."""
