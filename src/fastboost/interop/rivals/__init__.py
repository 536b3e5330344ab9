"""Reading and writing other libraries' models."""
