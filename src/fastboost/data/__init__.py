"""Data ingestion: reading the user's table, encoding its columns as numbers, and binning them."""
