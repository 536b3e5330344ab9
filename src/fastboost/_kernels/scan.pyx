"""The split scan: the best cut of one feature in one node.

Cells hold running sums, so every cut is judged on its own and the loops vectorise across cuts. Cut b sends bins 1 to b
left. Categories are first put in order, and then cut as numbers are. Only the caller's own scratch is written.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastboost._kernels.loops cimport Chain, Question, ScanLoops
from fastboost._kernels.maths cimport bits_of, from_bits, mix
from fastboost._kernels.structs cimport (
    MAX_SET, Cells, Penalty, Split, Sums, is_empty, leaf_score, leaf_value, minus, node_score, sums_at, word_count,
)


cdef enum:
    LANES = 16
    CHAIN_CELLS = MAX_SET + 2 + LANES


ctypedef struct Cuts:  # the cuts first <= b < last, with the missing values on one side
    int32_t first
    int32_t last
    Sums withheld  # the missing values if they go right, else nothing
    bint missing_left


# ---- Gains

cdef inline double gain_of(double g, double h, double rest_g, double rest_h, Penalty penalty, double lower,
                           double upper, double direction, double unsplit) noexcept nogil:
    cdef double left = leaf_value(g, h, penalty, lower, upper)
    cdef double right = leaf_value(rest_g, rest_h, penalty, lower, upper)
    cdef double gain = leaf_score(g, h, penalty, left) + leaf_score(rest_g, rest_h, penalty, right) - unsplit
    return gain if (direction * (right - left) >= 0) & (gain > 0) else 0


cdef double fill_gains(const Question* q, const Cuts* cuts) noexcept nogil:
    # Leaves each cut's gain in the scratch, 0 for one that is not allowed, and returns the greatest.
    cdef const int64_t* words = q.cells.words
    cdef const int64_t* hessians = words + q.cells.stride
    cdef Sums total = q.node.total, withheld = cuts.withheld
    cdef Penalty penalty = q.rules.penalty
    cdef double lower = q.node.lower, upper = q.node.upper, direction = q.direction
    cdef double gain, unsplit = node_score(q.node, q.rules)
    cdef double* gains = q.scratch
    cdef int64_t g, h, best = 0, least = q.rules.min_hessian
    cdef bint wide = q.rules.wide
    cdef Py_ssize_t b, first = cuts.first, last = cuts.last
    for b in range(first, last):
        g = (words[b] if wide else words[b] >> 32) - withheld.g
        h = (hessians[b] if wide else words[b] & 0x7FFFFFFF) - withheld.h
        gain = gain_of(g, h, total.g - g, total.h - h, penalty, lower, upper, direction, unsplit)
        gain = gain if (h >= least) & (total.h - h >= least) else 0
        gains[b] = gain
        best = max(best, bits_of(gain))  # floats from 0 up are ordered as their bits, and this maximum vectorises
    return from_bits(best)


cdef inline bint is_plain(const Question* q) noexcept nogil:
    return (not q.rules.wide and q.direction == 0 and q.rules.penalty.l1 == 0 and q.rules.penalty.l2 < 1e18
            and q.node.lower == -INFINITY and q.node.upper == INFINITY)


cdef float fill_contrasts(const Question* q, const Cuts* cuts) noexcept nogil:
    # `fill_gains` where `is_plain`, five times as fast. With a = H_left + l2 and b = H_right + l2, the gain is
    #     (G_left b - G_right a)^2 / (a b) / (a + b) + a constant,
    # and a + b is constant too. The first quotient, the contrast, is well enough conditioned for float32.
    cdef const uint64_t* words = <const uint64_t*>q.cells.words
    cdef int32_t total_g = q.node.total.g, total_h = q.node.total.h, least = q.rules.min_hessian
    cdef int32_t withheld_g = cuts.withheld.g, withheld_h = cuts.withheld.h
    cdef int32_t cut, g, h, bits, best = 0, first = cuts.first, last = cuts.last
    cdef float a, b, difference, contrast, l2 = q.rules.penalty.l2
    cdef int32_t* contrasts = <int32_t*>q.scratch
    cdef int32_t start = first & -LANES
    for cut in range(start, start + ((last - start + LANES - 1) & -LANES)):
        g = <int32_t>((words[cut] >> 32) - <unsigned>withheld_g)
        h = <int32_t>(<unsigned>words[cut] - <unsigned>withheld_h)
        a = <float>h + l2
        b = <float><int32_t>(<unsigned>total_h - <unsigned>h) + l2
        difference = <float>g * b - <float><int32_t>(<unsigned>total_g - <unsigned>g) * a
        contrast = difference / (a * b) * difference
        memcpy(&bits, &contrast, 4)
        bits = bits if (h >= least) & (h <= total_h - least) & (cut >= first) & (cut < last) else 0
        contrasts[cut] = bits
        best = max(best, bits)
    memcpy(&contrast, &best, 4)
    return contrast


cdef inline double contrast_slope(const Question* q) noexcept nogil:
    return 1 / (q.node.total.h + 2 * q.rules.penalty.l2)


cdef inline double contrast_cost(const Question* q) noexcept nogil:
    # What a second leaf pays to the penalty.
    cdef double g = q.node.total.g, l2 = q.rules.penalty.l2
    return g * g * l2 * contrast_slope(q) / (q.node.total.h + l2)


# ---- Cuts

cdef int32_t first_reaching(const int64_t* sums, int32_t first, int32_t last, int64_t goal) noexcept nogil:
    cdef int32_t half, count = last - first
    while count > 1:
        half = count // 2
        first += half * (sums[first + half - 1] < goal)
        count -= half
    return first + (count == 1 and sums[first] < goal)


cdef Cuts allowed_cuts(const Question* q, bint missing_left, bint chained) noexcept nogil:
    # Missing values against all the rest is the last cut of a number, and the empty set of a chain.
    cdef Cuts cuts = Cuts(not (chained and missing_left), q.cells.count - (chained or missing_left),
                          Sums(0, 0, 0) if missing_left else sums_at(&q.cells, 0, q.rules), missing_left)
    cdef int64_t least = q.rules.min_rows
    cdef const int64_t* counts = q.cells.words + (1 + q.rules.wide) * q.cells.stride
    if least:
        cuts.first = first_reaching(counts, cuts.first, cuts.last, cuts.withheld.n + least)
        cuts.last = first_reaching(counts, cuts.first, cuts.last, cuts.withheld.n + q.node.total.n - least + 1)
    return cuts


cdef void keep_random_cut(const Question* q, Cuts* cuts) noexcept nogil:
    # One of those that leave enough on both sides.
    cdef int64_t least = q.rules.min_hessian, h
    while cuts.first < cuts.last and sums_at(&q.cells, cuts.first, q.rules).h - cuts.withheld.h < least:
        cuts.first += 1
    while cuts.first < cuts.last:
        h = sums_at(&q.cells, cuts.last - 1, q.rules).h - cuts.withheld.h
        if q.node.total.h - h >= least:
            cuts.first += ((mix(~q.node.key, q.feature) >> 32) * (cuts.last - cuts.first)) >> 32
            cuts.last = cuts.first + 1
            return
        cuts.last -= 1


cdef void try_cuts(const Question* q, bint missing_left, bint chained, Split* best) noexcept nogil:
    # Replaces `best` if a cut gains more, so that a tie goes to the earlier feature and bin.
    cdef Cuts cuts = allowed_cuts(q, missing_left, chained)
    cdef double gain
    cdef float contrast
    cdef int32_t cut
    if q.rules.random_cuts and not chained:
        keep_random_cut(q, &cuts)
    if cuts.first >= cuts.last:
        return
    cut = cuts.first
    if is_plain(q):
        contrast = fill_contrasts(q, &cuts)
        gain = contrast * contrast_slope(q) - contrast_cost(q)
        if gain <= best.gain:
            return
        while (<float*>q.scratch)[cut] != contrast:
            cut += 1
    else:
        gain = fill_gains(q, &cuts)
        if gain <= best.gain:
            return
        while q.scratch[cut] != gain:
            cut += 1
    best.gain, best.feature, best.cut, best.missing_left = gain, q.feature, cut, missing_left
    best.left = minus(sums_at(&q.cells, cut, q.rules), cuts.withheld)


cdef void scan_cells(const Question* q, bint chained, Split* best) noexcept nogil:
    cdef Sums missing = sums_at(&q.cells, 0, q.rules)
    cdef double before = best.gain
    try_cuts(q, False, chained, best)
    if is_empty(missing):
        if best.gain > before:
            best.missing_left = 2 * best.left.h >= q.node.total.h
        return
    if best.gain > before and not chained and is_empty(minus(minus(q.node.total, missing), best.left)):
        best.cut = q.cells.count - 1  # so that values above this node's go with the values too
    try_cuts(q, True, chained, best)


cdef void scan_numbers(const Question* q, Split* best) noexcept nogil:
    scan_cells(q, False, best)


# ---- Categories

cdef inline void enter(Chain* chain, double* keys, double key, int32_t bin) noexcept nogil:
    # Keeps the keys in order. A full chain loses its highest.
    cdef int32_t place = min(chain.count, MAX_SET - 1)
    chain.count = place + 1
    while place > 0 and key < keys[place - 1]:
        keys[place], chain.bins[place] = keys[place - 1], chain.bins[place - 1]
        place -= 1
    keys[place], chain.bins[place] = key, bin


cdef inline bint has_many_levels(const Question* q) noexcept nogil:
    return q.cells.count > MAX_SET + 1


cdef void fill_keys(const Question* q, double least, double prior) noexcept nogil:
    # Leaves in the scratch how far each category's mean gradient is from the node's, or NaN if it is too light.
    cdef const int64_t* words = q.cells.words
    cdef const int64_t* hessians = words + q.cells.stride
    cdef double g, h, mean = q.node.total.g / <double>q.node.total.h
    cdef double* keys = q.scratch
    cdef bint wide = q.rules.wide
    cdef Py_ssize_t bin, count = q.cells.count
    cdef int64_t own
    for bin in range(1, count):
        own = words[bin] - words[bin - 1]
        g = <double>own if wide else <double><int32_t>(own >> 32)
        h = <double>(hessians[bin] - hessians[bin - 1]) if wide else <double><int32_t>own
        keys[bin] = (g - mean * h) / (h + prior) if h > least else NAN


cdef void rank_categories(const Question* q, Chain* chains) noexcept nogil:
    # Fills two chains: from the lowest mean gradient up, and from the highest down. With few levels the first holds
    # the best of all subsets, and the second is left empty. With many, the order of rare levels is mostly chance: those
    # under three rows' worth of Hessian stay out, and ten rows' worth pulls the others' means toward the node's.
    cdef bint many = has_many_levels(q)
    cdef double[MAX_SET] lowest, highest
    cdef double key, below = 0 if many else INFINITY, above = 0 if many else INFINITY  # what it takes to enter
    cdef int32_t bin
    fill_keys(q, 2.5 * q.rules.row_hessian * many, 10 * q.rules.row_hessian * many)
    chains[0].count = chains[1].count = 0
    for bin in range(1, q.cells.count - many):  # the last of many bins pools the rarest levels
        key = q.scratch[bin]
        if key < below:
            enter(&chains[0], lowest, key, bin)
            below = lowest[MAX_SET - 1] if chains[0].count == MAX_SET else below
        elif key > above:
            enter(&chains[1], highest, -key, bin)
            above = -highest[MAX_SET - 1] if chains[1].count == MAX_SET else above


cdef Question follow_chain(const Question* q, const Chain* chain, int64_t* words) noexcept nogil:
    # The same question of these bins: the missing values, each category of the chain, and all the others.
    cdef Question chained = q[0]
    cdef const int64_t* source
    cdef int64_t* sums
    cdef int w, i
    chained.cells = Cells(words, CHAIN_CELLS, chain.count + 2)
    for w in range(word_count(q.rules)):
        source, sums = q.cells.words + w * q.cells.stride, words + w * CHAIN_CELLS
        sums[0] = source[0]
        for i in range(chain.count):
            sums[i + 1] = sums[i] + (source[chain.bins[i]] - source[chain.bins[i] - 1])
        sums[chain.count + 1] = source[q.cells.count - 1]
    return chained


cdef inline double chance_gain(const Question* q, int32_t set_size) noexcept nogil:
    # Picking the extremes of many levels gains something even from noise.
    return set_size * q.rules.row_noise if has_many_levels(q) else 0


cdef void scan_categories(const Question* q, Split* best) noexcept nogil:
    cdef Chain[2] chains
    cdef int64_t[3 * CHAIN_CELLS] words
    cdef Question chained
    cdef Split split
    cdef int end
    rank_categories(q, chains)
    for end in range(1 + (chains[1].count > 0)):
        chained = follow_chain(q, &chains[end], words)
        split.gain, split.cut = best.gain, 0
        scan_cells(&chained, True, &split)
        split.gain -= chance_gain(q, split.cut)
        if split.gain > best.gain:
            memcpy(split.members, chains[end].bins, sizeof(split.members))
            best[0] = split


# ---- For symmetric trees, where all nodes of a level share a cut. `chain` is NULL for a number.

cdef void add_side(const Question* q, bint missing_left, bint chained, double* totals) noexcept nogil:
    cdef Cuts cuts = allowed_cuts(q, missing_left, chained)
    cdef double slope = contrast_slope(q), cost = contrast_cost(q)
    cdef const double* gains = q.scratch
    cdef Py_ssize_t cut
    if is_plain(q):
        fill_contrasts(q, &cuts)
        for cut in range(cuts.first, cuts.last):
            totals[cut] += max((<const float*>gains)[cut] * slope - cost, 0.0)
    else:
        fill_gains(q, &cuts)
        for cut in range(cuts.first, cuts.last):
            totals[cut] += gains[cut]


cdef void add_gains(const Question* q, const Chain* chain, double* missing_right, double* missing_left) noexcept nogil:
    cdef int64_t[3 * CHAIN_CELLS] words
    cdef Question asked = follow_chain(q, chain, words) if chain else q[0]
    add_side(&asked, False, chain != NULL, missing_right)
    if missing_left:
        add_side(&asked, True, chain != NULL, missing_left)


cdef void apply_cut(const Question* q, const Chain* chain, Split* split) noexcept nogil:
    # Fills in this node's gain and left sums.
    cdef int64_t[3 * CHAIN_CELLS] words
    cdef Question asked = follow_chain(q, chain, words) if chain else q[0]
    cdef Cuts cuts = allowed_cuts(&asked, split.missing_left, chain != NULL)
    cuts.first, cuts.last = max(cuts.first, split.cut), min(cuts.last, split.cut + 1)
    split.gain = fill_gains(&asked, &cuts)
    split.left = minus(sums_at(&asked.cells, split.cut, q.rules), cuts.withheld)


cdef ScanLoops loops = ScanLoops(scan_numbers, scan_categories, rank_categories, add_gains, apply_cut)
LOOPS = PyCapsule_New(&loops, b"ScanLoops", NULL)
