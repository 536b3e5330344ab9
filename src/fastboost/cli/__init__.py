"""The command `fastboost`: a thin layer that reads and writes files for the library."""
