"""Constants that the kernels share with Python."""

cpdef enum:
    MAX_SET_SIZE = 32  # the most categories that one split lists; for features with more, see `grow/search/scan.pyx`
    MAX_CELLS = 65536  # distinct values that a 16-bit column of bins can store
    TILE_WIDTH = 64  # the most bytes in one row of a tile, which is a row-major block of bin columns
    GRID_CELLS = 16  # the cells of a feature on the coarse grid, one for missing values among them; see `grow/grid.pyx`
