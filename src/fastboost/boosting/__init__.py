"""The round loop, and what plugs into it: validation plans, sampling, stopping rules and callbacks."""
