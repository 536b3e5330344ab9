"""Summing a node's gradients by bin."""
