"""Constants that the kernels share with Python."""

cpdef enum:
    MAX_SET_SIZE = 32  # the most categories that one split lists; for features with more, see `grow/search/scan.pyx`
    MAX_CELLS = 65536  # values that a column of bins can store
    TILE_WIDTH = 64  # the most bytes in one row of a tile
    MIN_LEVEL_ROWS = 3  # among many levels, one with fewer rows (rounded) is never listed in a split
