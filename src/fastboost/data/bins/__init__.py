"""Binning a matrix: finding bin edges, laying out histogram cells, and storing the binned rows in pages."""
