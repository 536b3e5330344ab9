"""The schema: inferring the type of each column, and encoding its values as numbers."""
