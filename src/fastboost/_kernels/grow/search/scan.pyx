"""The split scan: the best cut of one feature in one node.

Cells hold running sums, so every cut is judged on its own and the loops vectorise across cuts. Cut b sends bins 1 to b
left. Categories are first put in order, and then cut as numbers are. Only the caller's own scratch is written.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastboost._kernels.grow.gain cimport contrast, contrast_cost, contrast_slope, node_score, split_gain
from fastboost._kernels.grow.loops cimport CategoryOrder, ScanLoops, SplitContext
from fastboost._kernels.grow.structs cimport (
    FeatureHistogram, GradientSums, Penalty, Split, is_empty, minus, sums_at, word_count,
)
from fastboost._kernels.runtime.constants cimport MAX_SET_SIZE, MIN_LEVEL_ROWS
from fastboost._kernels.runtime.maths cimport bits_of, from_bits, mix


cdef enum:
    LANES = 16
    ORDER_CELLS = MAX_SET_SIZE + 2 + LANES


ctypedef struct Cuts:  # the cuts first <= b < last, with the missing values on one side
    int32_t first
    int32_t last
    GradientSums withheld  # the missing values if they go right, else nothing
    bint missing_left


# ---- Gains

cdef double fill_gains(const SplitContext* at, const Cuts* cuts) noexcept nogil:
    # Leaves each cut's gain in the scratch, 0 for one that is not allowed, and returns the greatest.
    cdef const int64_t* words = at.cells.words
    cdef const int64_t* hessians = words + at.cells.stride
    cdef GradientSums total = at.node.total, withheld = cuts.withheld
    cdef Penalty penalty = at.rules.penalty
    cdef double lower = at.node.lower, upper = at.node.upper, direction = at.direction
    cdef double gain, unsplit = node_score(at.node, at.rules)
    cdef double* gains = at.scratch
    cdef int64_t g, h, best = 0, least = at.rules.min_hessian
    cdef bint wide = at.rules.wide
    cdef Py_ssize_t b, first = cuts.first, last = cuts.last
    for b in range(first, last):
        g = (words[b] if wide else words[b] >> 32) - withheld.g
        h = (hessians[b] if wide else words[b] & 0x7FFFFFFF) - withheld.h
        gain = split_gain(g, h, total.g - g, total.h - h, penalty, lower, upper, direction, unsplit)
        gain = gain if (h >= least) & (total.h - h >= least) else 0
        gains[b] = gain
        best = max(best, bits_of(gain))  # floats from 0 up are ordered as their bits, and this maximum vectorises
    return from_bits(best)


cdef inline bint is_plain(const SplitContext* at) noexcept nogil:
    return (not at.rules.wide and at.direction == 0 and at.rules.penalty.l1 == 0 and at.rules.penalty.l2 < 1e18
            and at.node.lower == -INFINITY and at.node.upper == INFINITY)


cdef float fill_contrasts(const SplitContext* at, const Cuts* cuts) noexcept nogil:
    # The same as `fill_gains` where `is_plain`, but by contrasts, which is five times as fast.
    cdef const uint64_t* words = <const uint64_t*>at.cells.words
    cdef int32_t total_g = at.node.total.g, total_h = at.node.total.h, least = at.rules.min_hessian
    cdef int32_t withheld_g = cuts.withheld.g, withheld_h = cuts.withheld.h
    cdef int32_t cut, g, h, bits, best = 0, first = cuts.first, last = cuts.last
    cdef float a, b, value, l2 = at.rules.penalty.l2
    cdef int32_t* contrasts = <int32_t*>at.scratch
    cdef int32_t start = first & -LANES
    for cut in range(start, start + ((last - start + LANES - 1) & -LANES)):
        g = <int32_t>((words[cut] >> 32) - <unsigned>withheld_g)
        h = <int32_t>(<unsigned>words[cut] - <unsigned>withheld_h)
        a = <float>h + l2
        b = <float><int32_t>(<unsigned>total_h - <unsigned>h) + l2
        value = contrast(<float>g, a, <float><int32_t>(<unsigned>total_g - <unsigned>g), b)
        memcpy(&bits, &value, 4)
        bits = bits if (h >= least) & (h <= total_h - least) & (cut >= first) & (cut < last) else 0
        contrasts[cut] = bits
        best = max(best, bits)
    memcpy(&value, &best, 4)
    return value


# ---- Cuts

cdef int32_t first_reaching(const int64_t* sums, int64_t mask, int32_t first, int32_t last,
                            int64_t goal) noexcept nogil:
    cdef int32_t half, count = last - first
    while count > 1:
        half = count // 2
        first += half * (sums[first + half - 1] & mask < goal)
        count -= half
    return first + (count == 1 and sums[first] & mask < goal)


cdef inline Cuts allowed_cuts(const SplitContext* at, bint missing_left, bint reordered) noexcept nogil:
    # Missing values against all the rest is the last cut of a number, and the empty set of ordered categories.
    cdef Cuts cuts = Cuts(not (reordered and missing_left), at.cells.count - (reordered or missing_left),
                          GradientSums(0, 0, 0) if missing_left else sums_at(&at.cells, 0, at.rules), missing_left)
    cdef int64_t least = at.rules.min_rows
    cdef const int64_t* counts = at.cells.words + (1 + at.rules.wide) * at.cells.stride
    if least:
        cuts.first = first_reaching(counts, -1, cuts.first, cuts.last, cuts.withheld.n + least)
        cuts.last = first_reaching(counts, -1, cuts.first, cuts.last, cuts.withheld.n + at.node.total.n - least + 1)
    return cuts


cdef int32_t first_reaching_hessian(const SplitContext* at, int32_t first, int32_t last, int64_t goal) noexcept nogil:
    # The first cell whose running Hessian sum reaches the goal, or `last`.
    cdef const int64_t* words = at.cells.words + at.rules.wide * at.cells.stride
    return first_reaching(words, -1 if at.rules.wide else 0x7FFFFFFF, first, last, goal)


cdef void keep_random_cut(const SplitContext* at, Cuts* cuts) noexcept nogil:
    # One of those that leave enough on both sides.
    cdef int64_t least = at.rules.min_hessian
    cuts.first = first_reaching_hessian(at, cuts.first, cuts.last, cuts.withheld.h + least)
    cuts.last = first_reaching_hessian(at, cuts.first, cuts.last, cuts.withheld.h + at.node.total.h - least + 1)
    if cuts.first < cuts.last:
        cuts.first += ((mix(~at.node.key, at.numbers[at.feature]) >> 32) * (cuts.last - cuts.first)) >> 32
        cuts.last = cuts.first + 1


cdef inline int32_t first_equal(const int32_t* values, int32_t start, int32_t wanted) noexcept nogil:
    # It is among them, and they go on to a whole number of LANES.
    cdef int32_t lane, found
    while True:
        found = LANES
        for lane in range(LANES):
            found = min(found, lane if values[start + lane] == wanted else <int32_t>LANES)
        if found < LANES:
            return start + found
        start += LANES


cdef void try_cuts(const SplitContext* at, bint missing_left, bint reordered, Split* best) noexcept nogil:
    # Replaces `best` if a cut gains more, so that a tie goes to the earlier feature and bin.
    cdef Cuts cuts = allowed_cuts(at, missing_left, reordered)
    cdef double gain
    cdef float highest
    cdef int32_t cut, bits
    if at.rules.random_cuts and not reordered:
        keep_random_cut(at, &cuts)
    if cuts.first >= cuts.last:
        return
    cut = cuts.first
    if is_plain(at):
        highest = fill_contrasts(at, &cuts)
        gain = highest * contrast_slope(at.node, at.rules) - contrast_cost(at.node, at.rules)
        if gain <= best.gain:
            return
        memcpy(&bits, &highest, 4)
        cut = max(cut, first_equal(<const int32_t*>at.scratch, cut & -LANES, bits))
    else:
        gain = fill_gains(at, &cuts)
        if gain <= best.gain:
            return
        while at.scratch[cut] != gain:
            cut += 1
    best.gain, best.feature, best.cut, best.missing_left = gain, at.feature, cut, missing_left
    best.left = minus(sums_at(&at.cells, cut, at.rules), cuts.withheld)


cdef void scan_cells(const SplitContext* at, bint reordered, Split* best) noexcept nogil:
    cdef GradientSums missing = sums_at(&at.cells, 0, at.rules)
    cdef double before = best.gain
    try_cuts(at, False, reordered, best)
    if is_empty(missing):
        if best.gain > before:
            best.missing_left = 2 * best.left.h >= at.node.total.h
        return
    if best.gain > before and not reordered and is_empty(minus(minus(at.node.total, missing), best.left)):
        best.cut = at.cells.count - 1  # so that values above this node's go with the values too
    try_cuts(at, True, reordered, best)


cdef void scan_numbers(const SplitContext* at, Split* best) noexcept nogil:
    scan_cells(at, False, best)


# ---- Categories

cdef inline void insert_sorted(CategoryOrder* order, double* keys, double key, int32_t bin) noexcept nogil:
    # Keeps the keys in order. Where there is no room, the highest is dropped.
    cdef int32_t place = min(order.count, MAX_SET_SIZE - 1)
    order.count = place + 1
    while place > 0 and key < keys[place - 1]:
        keys[place], order.bins[place] = keys[place - 1], order.bins[place - 1]
        place -= 1
    keys[place], order.bins[place] = key, bin


cdef inline bint has_many_levels(const SplitContext* at) noexcept nogil:
    return at.cells.count > MAX_SET_SIZE + 1


cdef void fill_keys(const SplitContext* at, double least, double prior) noexcept nogil:
    # Leaves in the scratch how far each category's mean gradient is from the node's, or NaN if it is too light.
    cdef const int64_t* words = at.cells.words
    cdef const int64_t* hessians = words + at.cells.stride
    cdef double g, h, mean = at.node.total.g / <double>at.node.total.h
    cdef double* keys = at.scratch
    cdef bint wide = at.rules.wide
    cdef Py_ssize_t bin, count = at.cells.count
    cdef int64_t own
    for bin in range(1, count):
        own = words[bin] - words[bin - 1]
        g = <double>own if wide else <double><int32_t>(own >> 32)
        h = <double>(hessians[bin] - hessians[bin - 1]) if wide else <double><int32_t>own
        keys[bin] = (g - mean * h) / (h + prior) if h > least else NAN


cdef void rank_categories(const SplitContext* at, CategoryOrder* orders) noexcept nogil:
    # Fills two orders: from the lowest mean gradient up, and from the highest down. With few levels the first holds
    # the best of all subsets, and the second is left empty. With many, the order of rare levels is mostly chance: those
    # under three rows' worth of Hessian stay out, and ten rows' worth pulls the others' means toward the node's.
    cdef bint many = has_many_levels(at)
    cdef double[MAX_SET_SIZE] lowest, highest
    cdef double key, below = 0 if many else INFINITY, above = 0 if many else INFINITY  # what it takes to insert_sorted
    cdef int32_t bin
    if many:
        fill_keys(at, (<int>MIN_LEVEL_ROWS - 0.5) * at.rules.row_hessian, 10 * at.rules.row_hessian)
    else:
        fill_keys(at, 0, 0)
    orders[0].count = orders[1].count = 0
    for bin in range(1, at.cells.count - many):  # the last of many bins pools the rarest levels
        key = at.scratch[bin]
        if key < below:
            insert_sorted(&orders[0], lowest, key, bin)
            below = lowest[MAX_SET_SIZE - 1] if orders[0].count == MAX_SET_SIZE else below
        elif key > above:
            insert_sorted(&orders[1], highest, -key, bin)
            above = -highest[MAX_SET_SIZE - 1] if orders[1].count == MAX_SET_SIZE else above


cdef SplitContext reorder_categories(const SplitContext* at, const CategoryOrder* order, int64_t* words) noexcept nogil:
    # The same search, over these bins: the missing values, each category of the order, and all the others.
    cdef SplitContext reordered = at[0]
    cdef const int64_t* source
    cdef int64_t* sums
    cdef int w, i
    reordered.cells = FeatureHistogram(words, ORDER_CELLS, order.count + 2)
    for w in range(word_count(at.rules)):
        source, sums = at.cells.words + w * at.cells.stride, words + w * ORDER_CELLS
        sums[0] = source[0]
        for i in range(order.count):
            sums[i + 1] = sums[i] + (source[order.bins[i]] - source[order.bins[i] - 1])
        sums[order.count + 1] = source[at.cells.count - 1]
    return reordered


cdef inline double chance_gain(const SplitContext* at, int32_t set_size) noexcept nogil:
    # Picking the extremes of many levels gains something even from noise.
    return set_size * at.rules.row_noise if has_many_levels(at) else 0


cdef void scan_categories(const SplitContext* at, Split* best) noexcept nogil:
    cdef CategoryOrder[2] orders
    cdef int64_t[3 * ORDER_CELLS] words
    cdef SplitContext reordered
    cdef Split split
    cdef int end
    rank_categories(at, orders)
    for end in range(1 + (orders[1].count > 0)):
        reordered = reorder_categories(at, &orders[end], words)
        split.gain, split.cut = best.gain, 0
        scan_cells(&reordered, True, &split)
        split.gain -= chance_gain(at, split.cut)
        if split.gain > best.gain:
            memcpy(split.left_bins, orders[end].bins, sizeof(split.left_bins))
            best[0] = split


# ---- For symmetric trees, where all nodes of a level share a cut. `order` is NULL for a number.

cdef void add_side(const SplitContext* at, bint missing_left, bint reordered, double* totals) noexcept nogil:
    cdef Cuts cuts = allowed_cuts(at, missing_left, reordered)
    cdef double slope = contrast_slope(at.node, at.rules), cost = contrast_cost(at.node, at.rules)
    cdef const double* gains = at.scratch
    cdef Py_ssize_t cut
    if is_plain(at):
        fill_contrasts(at, &cuts)
        for cut in range(cuts.first, cuts.last):
            totals[cut] += max((<const float*>gains)[cut] * slope - cost, 0.0)
    else:
        fill_gains(at, &cuts)
        for cut in range(cuts.first, cuts.last):
            totals[cut] += gains[cut]


cdef void add_gains(const SplitContext* at, const CategoryOrder* order, double* missing_right,
                    double* missing_left) noexcept nogil:
    cdef int64_t[3 * ORDER_CELLS] words
    cdef SplitContext scanned = reorder_categories(at, order, words) if order else at[0]
    add_side(&scanned, False, order != NULL, missing_right)
    if missing_left:
        add_side(&scanned, True, order != NULL, missing_left)


cdef void apply_cut(const SplitContext* at, const CategoryOrder* order, Split* split) noexcept nogil:
    # Fills in this node's gain and left sums.
    cdef int64_t[3 * ORDER_CELLS] words
    cdef SplitContext scanned = reorder_categories(at, order, words) if order else at[0]
    cdef Cuts cuts = allowed_cuts(&scanned, split.missing_left, order != NULL)
    cuts.first, cuts.last = max(cuts.first, split.cut), min(cuts.last, split.cut + 1)
    split.gain = fill_gains(&scanned, &cuts)
    split.left = minus(sums_at(&scanned.cells, split.cut, at.rules), cuts.withheld)


cdef ScanLoops loops = ScanLoops(scan_numbers, scan_categories, rank_categories, add_gains, apply_cut)
LOOPS = PyCapsule_New(&loops, b"ScanLoops", NULL)
