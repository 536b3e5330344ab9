"""Reading other libraries' models."""
