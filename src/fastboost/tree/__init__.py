"""Gradients in, one tree out."""
