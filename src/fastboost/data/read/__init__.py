"""Users' containers and files, opened as raw columns."""
