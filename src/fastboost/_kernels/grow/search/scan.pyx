"""The split scan: finds the best cut of one feature in one node.

Histograms are cumulative, so every cut is evaluated independently and the loops vectorise across cuts. Cut b sends bins
1 to b left, and the missing values (bin 0) are tried on each side. Categories are first sorted by mean gradient, and
then cut like a numeric feature; `reordered` says that this has been done. `at` is the feature and node being scanned.

Start at `scan_numbers` and `try_cuts`. The gains come from `grow/gain.pxd`. `at.cells` is (words, cells) of int64,
packed as `grow/structs.pxd` describes, and the sums in a narrow word fit an int32. Nothing is written but the calling
thread's scratch and the output arguments.
"""
from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport NAN, fabs
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from fastboost._kernels.grow.gain cimport contrast, node_score, split_gain
from fastboost._kernels.grow.loops cimport CategoryOrder, ScanLoops, SplitContext
from fastboost._kernels.grow.structs cimport (
    CategoryRules, FeatureHistogram, GradientSums, Penalty, Split, is_empty, minus, narrow_word, sums_at, word_count,
)
from fastboost._kernels.runtime.constants cimport MAX_SET_SIZE
from fastboost._kernels.runtime.maths cimport bits_of, from_bits, mix


cdef extern from "vectors.h" nogil:
    float largest_excess "fb_largest_excess"(const int64_t* words, Py_ssize_t count, int64_t withheld, float l2,
                                             float mean, float whole, float goal)


cdef enum:
    LANES = 16  # The widest vector of float32 holds this many cuts.
    ORDER_CELLS = MAX_SET_SIZE + 2 + LANES


ctypedef struct Cuts:  # the cuts first <= b < last, with the missing values on one side
    int32_t first
    int32_t last
    GradientSums withheld  # subtracted from a cell to get the left sums: the missing values if they go right, else 0
    bint missing_left


# ---- Gains

cdef double fill_gains(const SplitContext* at, const Cuts* cuts) noexcept nogil:
    # Writes the gain of each of `cuts` to at.scratch[cut], or 0 if the cut is not allowed. Returns the greatest gain.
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
        best = max(best, bits_of(gain))  # Non-negative floats order like their bits, and this maximum vectorises.
    return from_bits(best)


cdef inline bint is_plain(const SplitContext* at) noexcept nogil:
    # Whether gains can be computed from contrasts (`grow/gain.pxd`).
    return at.terms.apply and at.direction == 0


cdef inline bint may_beat(const SplitContext* at, const Cuts* cuts, double gain) noexcept nogil:
    # Returns False only if none of `cuts` gains more than `gain`. Most features lose, and this shows it without a
    # division. With S = a + b, a contrast is S^2 (G_left - a G / S)^2 / (a b), so a cut must have
    #     (G_left - a G / S)^2 > goal a b,    where goal = (gain + cost) / S.
    # The margins exceed the float32 rounding of both this test and `fill_contrasts`. Valid only if `is_plain`.
    cdef double l2 = at.rules.penalty.l2, total_g = at.node.total.g
    cdef float mean = total_g * at.terms.slope, whole = (at.node.total.h + 2 * l2) * (1 - 1e-6)
    cdef float excess, goal = (gain + at.terms.cost) * at.terms.slope * 0.998
    cdef int64_t withheld = narrow_word(cuts.withheld.g, cuts.withheld.h)
    cdef const int64_t* words = at.cells.words + cuts.first
    if withheld:
        excess = largest_excess(words, cuts.last - cuts.first, withheld, l2, mean, whole, goal)
    else:  # Passing a constant removes the subtraction from the loop.
        excess = largest_excess(words, cuts.last - cuts.first, 0, l2, mean, whole, goal)
    return not excess < -1e-9 * total_g * total_g


cdef inline float contrast_at(const SplitContext* at, const Cuts* cuts, int32_t cut) noexcept nogil:
    # Returns what `fill_contrasts` would for the single `cut`, such as a random one or a flag's.
    cdef GradientSums left = minus(sums_at(&at.cells, cut, at.rules), cuts.withheld), right = minus(at.node.total, left)
    cdef float l2 = at.rules.penalty.l2, a = <float>left.h + l2, b = <float>right.h + l2
    return contrast(<float>left.g, a, <float>right.g, b) if min(left.h, right.h) >= at.rules.min_hessian else 0


cdef float fill_contrasts(const SplitContext* at, const Cuts* cuts) noexcept nogil:
    # Like `fill_gains`, but writes float32 contrasts to the scratch and returns the greatest contrast. It is five times
    # as fast, and valid only if `is_plain`.
    cdef const uint64_t* words = <const uint64_t*>at.cells.words
    cdef int32_t total_g = at.node.total.g, total_h = at.node.total.h, least = at.rules.min_hessian
    cdef int32_t withheld_g = cuts.withheld.g, withheld_h = cuts.withheld.h
    cdef int32_t cut, g, h, bits, best = 0, first = cuts.first, last = cuts.last
    cdef float a, b, value, l2 = at.rules.penalty.l2
    cdef int32_t* contrasts = <int32_t*>at.scratch
    # The loop covers whole vectors, and masks the cuts out of range. Those may hold anything, so it subtracts unsigned.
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

cdef inline void narrow_cuts(Cuts* cuts, const int64_t* sums, int64_t mask, int64_t lowest,
                             int64_t highest) noexcept nogil:
    # Keeps those of `cuts` at which the ascending sums[cut] & mask are in [lowest, highest]. The binary searches for
    # the two ends run side by side, so that their loads overlap.
    cdef int32_t half, first = cuts.first, last = cuts.first, count = cuts.last - cuts.first
    if count <= 0:
        return
    while count > 1:
        half = count // 2
        first += half * (sums[first + half - 1] & mask < lowest)
        last += half * (sums[last + half - 1] & mask <= highest)
        count -= half
    cuts.first, cuts.last = first + (sums[first] & mask < lowest), last + (sums[last] & mask <= highest)


cdef inline void keep_heavy_cuts(const SplitContext* at, Cuts* cuts, int64_t least) noexcept nogil:
    # Keeps those of `cuts` that leave a Hessian sum of at least `least` on both sides.
    narrow_cuts(cuts, at.cells.words + at.rules.wide * at.cells.stride, -1 if at.rules.wide else 0x7FFFFFFF,
                cuts.withheld.h + least, cuts.withheld.h + at.node.total.h - least)


cdef inline Cuts allowed_cuts(const SplitContext* at, bint missing_left, bint reordered) noexcept nogil:
    # Returns the range of cuts that leave `min_rows` on both sides, with missing values on the given side. The split of
    # missing against all other values is a numeric feature's last cut, and cut 0 of reordered categories.
    cdef Cuts cuts = Cuts(not (reordered and missing_left), at.cells.count - (reordered or missing_left),
                          GradientSums(0, 0, 0) if missing_left else sums_at(&at.cells, 0, at.rules), missing_left)
    cdef int64_t least = at.rules.min_rows
    cdef const int64_t* counts = at.cells.words + (1 + at.rules.wide) * at.cells.stride
    if least and at.rules.as_lightgbm:
        keep_heavy_cuts(at, &cuts, <int64_t>((least - 0.5) / at.node.total.n * at.node.total.h))
    elif least:
        narrow_cuts(&cuts, counts, -1, cuts.withheld.n + least, cuts.withheld.n + at.node.total.n - least)
    return cuts


cdef inline void keep_random_cut(const SplitContext* at, Cuts* cuts) noexcept nogil:
    # Narrows `cuts` to one cut, drawn uniformly from those that leave `min_hessian` on both sides.
    keep_heavy_cuts(at, cuts, at.rules.min_hessian)
    if cuts.first < cuts.last:
        cuts.first += ((mix(~at.node.key, at.numbers[at.feature]) >> 32) * (cuts.last - cuts.first)) >> 32
        cuts.last = cuts.first + 1


cdef inline int32_t first_equal(const int32_t* values, int32_t start, int32_t wanted) noexcept nogil:
    # Returns the first index from `start` at which `values` equals `wanted`. There must be one, and `values` must be
    # readable to the end of its group of LANES.
    cdef int32_t lane, found
    while True:
        found = LANES
        for lane in range(LANES):
            found = min(found, lane if values[start + lane] == wanted else <int32_t>LANES)
        if found < LANES:
            return start + found
        start += LANES


cdef bint try_cuts(const SplitContext* at, bint missing_left, bint reordered, Split* best) noexcept nogil:
    # Scans the cuts with missing values on the given side, and replaces `best` if one gains strictly more. So a tie
    # goes to the earlier feature and bin. Returns whether there was any cut to scan.
    cdef Cuts cuts = allowed_cuts(at, missing_left, reordered)
    cdef double gain
    cdef float highest
    cdef int32_t cut, bits
    if at.rules.random_cuts and not reordered:
        keep_random_cut(at, &cuts)
    if cuts.first >= cuts.last:
        return False
    cut = cuts.first
    if is_plain(at) and cuts.last == cut + 1:
        gain = contrast_at(at, &cuts, cut) * at.terms.slope - at.terms.cost
        if gain <= best.gain:
            return True
    elif is_plain(at):
        if cuts.last - cuts.first > LANES and at.rules.penalty.l2 and not may_beat(at, &cuts, best.gain):
            return True
        highest = fill_contrasts(at, &cuts)
        gain = highest * at.terms.slope - at.terms.cost
        if gain <= best.gain:
            return True
        memcpy(&bits, &highest, 4)
        cut = max(cut, first_equal(<const int32_t*>at.scratch, cut & -LANES, bits))
    else:
        gain = fill_gains(at, &cuts)
        if gain <= best.gain:
            return True
        while at.scratch[cut] != gain:
            cut += 1
    best.gain, best.feature, best.cut, best.missing_left = gain, at.feature, cut, missing_left
    best.has_missing = not is_empty(sums_at(&at.cells, 0, at.rules))
    best.left = minus(sums_at(&at.cells, cut, at.rules), cuts.withheld)
    return True


cdef bint scan_cells(const SplitContext* at, bint reordered, Split* best) noexcept nogil:
    # Updates `best` with the best cut, trying missing values on both sides. If the node has no missing values, they are
    # sent to the child with the larger Hessian sum. Returns whether there was any cut to scan.
    cdef GradientSums missing = sums_at(&at.cells, 0, at.rules)
    cdef double before = best.gain
    cdef bint has_cut = try_cuts(at, False, reordered, best)
    if is_empty(missing):
        if best.gain > before:
            best.missing_left = 2 * best.left.h >= at.node.total.h
        return has_cut
    if best.gain > before and not reordered and is_empty(minus(minus(at.node.total, missing), best.left)):
        best.cut = at.cells.count - 1  # Only missing values go right, so values beyond this node's go left too.
    return try_cuts(at, True, reordered, best) | has_cut


cdef bint scan_numbers(const SplitContext* at, Split* best) noexcept nogil:
    # Replaces `best` if a cut of this numeric feature gains more. Returns whether any cut leaves enough rows.
    return scan_cells(at, False, best)


# ---- Categories

cdef inline int64_t ranked(double key, int32_t bin) noexcept nogil:
    # Returns an integer that sorts like `key`, to 36 bits, and then like `bin`, which its low 16 bits hold.
    cdef int64_t bits = bits_of(key + 0.0)
    return (bits ^ bits >> 63 & INT64_MAX) & ~0xFFFFLL | bin


cdef inline void insert_sorted(int64_t* ranks, int64_t rank) noexcept nogil:
    # Inserts `rank` into the ascending ranks[1:], and drops the highest. It vectorises, and has no branch.
    cdef int64_t[MAX_SET_SIZE] moved
    cdef int place
    for place in range(MAX_SET_SIZE):
        moved[place] = max(ranks[place], min(ranks[place + 1], rank))
    memcpy(ranks + 1, moved, sizeof(moved))


cdef inline bint has_many_levels(const SplitContext* at) noexcept nogil:
    # Whether the feature has more categories than a split can list.
    return at.cells.count - 1 > at.rules.categories.max_listed


cdef inline int32_t last_listed(const SplitContext* at) noexcept nogil:
    # The last bin that a split may list. With over MAX_SET_SIZE categories, the one after it pools the rarest.
    return at.cells.count - 1 - (at.cells.count > MAX_SET_SIZE + 1)


cdef void fill_keys(const SplitContext* at, double least, double prior) noexcept nogil:
    # Writes each category's sort key to at.scratch[bin]: its G / H minus the node's, shrunk toward 0 by adding `prior`
    # to its Hessian sum. A category whose Hessian sum is at most `least` gets NaN.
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
    # Fills orders[0] with categories from the lowest mean gradient up, and orders[1] from the highest down. With few
    # categories, the best subset is a prefix of orders[0], and orders[1] stays empty. With many, the rank of a rare
    # category is mostly noise: those with under `min_rows` rows' worth of Hessian are left out, and the others' means
    # are shrunk toward the node's by a prior.
    cdef bint many = has_many_levels(at)
    cdef CategoryRules rules = at.rules.categories
    cdef int64_t[2][1 + MAX_SET_SIZE] ranks
    cdef int32_t bin, end, place
    cdef int64_t rank
    cdef double key
    if many:
        fill_keys(at, (rules.min_rows - 0.5) * at.rules.row_hessian, rules.prior_rows * at.rules.row_hessian)
    else:
        fill_keys(at, 0, 0)
    for end in range(2):
        for place in range(1 + MAX_SET_SIZE):
            ranks[end][place] = INT64_MAX if place else INT64_MIN
    for bin in range(1, last_listed(at) + 1):  # Among many categories, one with the node's own mean is left out.
        key = at.scratch[bin]
        end = many & (key > 0)
        rank = ranked(-fabs(key) if many else key, bin)
        if (fabs(key) > 0 if many else key == key) and rank < ranks[end][MAX_SET_SIZE]:
            insert_sorted(ranks[end], rank)
    for end in range(2):
        orders[end].count = 0
        for place in range(rules.max_listed):
            orders[end].bins[place] = ranks[end][place + 1] & 0xFFFF
            orders[end].count += ranks[end][place + 1] < INT64_MAX


cdef SplitContext reorder_categories(const SplitContext* at, const CategoryOrder* order, int64_t* words) noexcept nogil:
    # Returns a copy of `at` whose histogram has these cells: the missing values, each category of `order`, and all
    # other categories together. The histogram is stored in `words`, (3, ORDER_CELLS).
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


cdef inline double set_penalty(const SplitContext* at, int32_t set_size) noexcept nogil:
    # Returns the penalty on a split that lists `set_size` categories. Picking the extremes of many categories gains
    # something even from pure noise.
    return set_size * at.rules.categories.chance_gains * at.rules.chance_gain if has_many_levels(at) else 0


cdef void scan_categories(const SplitContext* at, Split* best) noexcept nogil:
    # Replaces `best` if a split of this categorical feature gains more, after its `set_penalty` is taken off.
    cdef CategoryOrder[2] orders
    cdef int64_t[3 * ORDER_CELLS] words
    cdef SplitContext reordered
    cdef Split split
    cdef int turn, end = 0
    cdef bint is_one_hot = at.cells.count - 1 <= at.rules.categories.max_one_hot
    if not is_one_hot:
        rank_categories(at, orders)
    for turn in range(last_listed(at) if is_one_hot else 1 + (orders[1].count > 0)):
        if is_one_hot:
            orders[0].count, orders[0].bins[0] = 1, turn + 1
        else:
            end = turn
        reordered = reorder_categories(at, &orders[end], words)
        split.gain, split.cut = best.gain, 0
        scan_cells(&reordered, True, &split)
        split.gain -= set_penalty(at, split.cut)
        if split.gain > best.gain:
            memcpy(split.left_bins, orders[end].bins, sizeof(split.left_bins))
            best[0] = split


# ---- For symmetric trees, where all nodes of a level share a cut. `order` is NULL for a numeric feature.

cdef void add_side(const SplitContext* at, bint missing_left, bint reordered, double* totals) noexcept nogil:
    # Adds this node's gain for each allowed cut to totals[cut], with missing values on the given side.
    cdef Cuts cuts = allowed_cuts(at, missing_left, reordered)
    cdef double slope = at.terms.slope, cost = at.terms.cost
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
    # Adds this node's gain for each cut to two arrays, one for each side that missing values can take. `missing_left`
    # may be NULL.
    cdef int64_t[3 * ORDER_CELLS] words
    cdef SplitContext scanned = reorder_categories(at, order, words) if order else at[0]
    add_side(&scanned, False, order != NULL, missing_right)
    if missing_left:
        add_side(&scanned, True, order != NULL, missing_left)


cdef void apply_cut(const SplitContext* at, const CategoryOrder* order, Split* split) noexcept nogil:
    # Sets the gain and the left sums of `split`, whose cut is given, for this node. A cut that is not allowed gains 0.
    cdef int64_t[3 * ORDER_CELLS] words
    cdef SplitContext scanned = reorder_categories(at, order, words) if order else at[0]
    cdef Cuts cuts = allowed_cuts(&scanned, split.missing_left, order != NULL)
    cuts.first, cuts.last = max(cuts.first, split.cut), min(cuts.last, split.cut + 1)
    split.gain = fill_gains(&scanned, &cuts)
    split.left = minus(sums_at(&scanned.cells, split.cut, at.rules), cuts.withheld)


cdef ScanLoops loops = ScanLoops(scan_numbers, scan_categories, rank_categories, add_gains, apply_cut)
LOOPS = PyCapsule_New(&loops, b"ScanLoops", NULL)
