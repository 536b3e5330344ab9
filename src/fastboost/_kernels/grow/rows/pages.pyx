"""The grower's C view of the pages of bins that `data/pages.py` lays out."""
from libc.stdint cimport int64_t, uint8_t, uint16_t

from fastboost._kernels.runtime.memory cimport address_of, allocate


cdef BinColumn column_of(const PageView* page, int feature, int common_bin) noexcept nogil:
    # Returns the bins of `feature` on `page`: a dense column of 8 or 16 bits, or its sparse entries.
    cdef BinColumn column = BinColumn(NULL, NULL, NULL, NULL, 0, common_bin)
    cdef int tile = page.tile_of[feature]
    cdef Py_ssize_t offset = page.column_of[feature] * (page.end - page.start)
    if tile == page.n_tiles:
        offset = page.by_column.starts[feature]
        column.entry_rows = page.by_column.places + offset
        column.entry_bins = page.by_column.bins + offset
        column.n_entries = page.by_column.starts[feature + 1] - offset
    elif page.tiles[tile].is_short:
        column.shorts = <const uint16_t*>page.tile_columns[tile] + offset
    else:
        column.bytes = <const uint8_t*>page.tile_columns[tile] + offset
    return column


cdef SparseBins view_entries(entries) except *:
    return SparseBins(<const int64_t*>address_of(entries.starts), <const uint32_t*>address_of(entries.places),
                      <const uint16_t*>address_of(entries.bins))


cdef class PageSource:
    """C views of a sequence of `Page` objects, each the binned values of consecutive rows. It keeps them alive."""

    def __init__(self, pages):
        cdef PageView* view
        cdef Py_ssize_t start = 0
        cdef int index, t
        self.pages, self.buffers, self.count = list(pages), [], len(pages)
        self.on_disk = any([page.release is not None for page in pages])
        self.views = <PageView*>allocate(self.buffers, self.count, sizeof(PageView))
        for index, page in enumerate(pages):
            view = &self.views[index]
            view.start, view.end = start, start + page.n_rows
            start = view.end
            view.n_tiles = len(page.tiles)
            view.tiles = <Tile*>allocate(self.buffers, view.n_tiles, sizeof(Tile))
            view.tile_columns = <const void**>allocate(self.buffers, view.n_tiles, sizeof(void*))
            for t, tile in enumerate(page.tiles):
                view.tiles[t] = Tile(address_of(tile.by_row), tile.by_row.shape[1], tile.by_row.itemsize == 2)
                view.tile_columns[t] = address_of(tile.by_column)
            view.tile_of = <const int32_t*>address_of(page.places.tile)
            view.column_of = <const int32_t*>address_of(page.places.column)
            view.shift_of = <const int32_t*>address_of(page.places.shift)
            view.digits = <const Digit*>address_of(page.places.digits)
            view.features = <const int32_t*>address_of(page.places.features)
            view.tile_starts = <const int32_t*>address_of(page.places.tile_starts)
            view.has_entries = len(page.by_row.bins) > 0
            view.by_row, view.by_column = view_entries(page.by_row), view_entries(page.by_column)

    cdef int done_with(self, int page) except -1 nogil:
        # Lets page number `page` leave memory, if the pages are mapped from disk.
        if self.on_disk:
            with gil:
                self.pages[page].release()
        return 0
