"""The asv suite. Everything runs on one thread unless it says otherwise."""
