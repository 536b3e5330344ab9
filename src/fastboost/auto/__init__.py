"""What a fit chooses: its recipe, the features that it derives, the race between presets, and their blend."""
