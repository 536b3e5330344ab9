"""Exposes the constants of `constants.pxd` to Python."""
