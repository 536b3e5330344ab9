"""The round loop, and the things that plug into it."""
