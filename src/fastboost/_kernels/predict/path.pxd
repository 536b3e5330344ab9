"""The path from a tree's root to the edge being visited, and TreeSHAP's steps along it for a block of rows.

`shapley.pyx` explains the method and its terms. In `credits`, one player's lanes start `stride` after the last's.
"""
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset


cdef extern from *:
    # The lanes of a block, which overlap no other argument. Without that promise the loops over them do not vectorise.
    ctypedef const double* Lanes "const double* __restrict"
    ctypedef double* OutLanes "double* __restrict"


cdef enum:
    LANES = 32  # A block has this many rows.


ctypedef struct Edge:  # An edge leads from a split to one of its children.
    double threshold
    double fraction  # The child's share of the split's cover.
    double z  # The product of `fraction` over this player's edges on the path, including this one.
    double value  # The child's value if it is a leaf, and else 0. A vector leaf has its row in `Paths.vectors`.
    int32_t feature
    int32_t player
    int32_t depth  # The depth of the child.
    int32_t previous  # The depth of the same player's previous edge on the path, or 0.
    int32_t first_category
    int32_t set_size
    int32_t is_left
    int32_t takes_missing
    int32_t next_depth  # The depth of the next edge in depth-first order, or 1 at the end of a tree.
    int32_t is_leaf  # Whether the child is a leaf.

ctypedef struct Point:  # A Gauss-Legendre quadrature point on [0, 1].
    double t
    double weight
    double off  # (o - z) / f where o is 0, which is -1 / (1 - t)

ctypedef struct Level:  # The state at one depth of the current path. A lane is one row of the block.
    const Edge* edge
    double* follows  # (lanes,): o
    double* inverse  # (points,): 1 / f where o is 1
    double* product  # (points, lanes): the product of every player's f, down to this edge
    double* below  # (points, lanes): the sum of value * product over the leaves below that have been visited
    double* change  # (points, lanes), for interactions: (o - z) / f, less that of the player's previous edge
    bint is_last  # At a vector leaf, this says that no edge further down has the same player.


cdef inline void follow(const Edge* edge, const int32_t* categories, Lanes x, Lanes before, OutLanes out,
                        const int lanes) noexcept nogil:
    # Computes o for `edge`: out[i] is before[i] if the feature value x[i] takes the edge, and else 0. A right edge
    # comes after its left sibling, whose o is still in `out`.
    cdef double code, taken, threshold = edge.threshold
    cdef int i, k
    if not edge.is_left:
        for i in range(lanes):
            out[i] = before[i] - out[i]
        return
    if edge.takes_missing and edge.set_size < 0:
        for i in range(lanes):
            taken = before[i]
            out[i] = 0 if x[i] > threshold else taken
    elif edge.takes_missing:
        for i in range(lanes):
            taken = before[i]
            out[i] = 0 if x[i] == x[i] else taken
    else:
        for i in range(lanes):
            taken = before[i]
            out[i] = taken if x[i] <= threshold else 0  # A categorical split's threshold is NaN.
    for k in range(edge.set_size):
        code = categories[edge.first_category + k]
        for i in range(lanes):
            taken = before[i]
            out[i] = taken if x[i] == code else out[i]


cdef inline void scale_by_state(Lanes values, Lanes follows, Lanes earlier, double if_stayed, double if_strays,
                                double if_gone, OutLanes out, const int lanes) noexcept nogil:
    # Multiplies each row's value by one of three factors: it has followed all this player's edges (stayed), it leaves
    # them at this edge (strays), or it left at an earlier one (gone). `earlier` is NULL at a player's first edge.
    cdef double factor
    cdef int i
    if not earlier:
        for i in range(lanes):
            out[i] = values[i] * (if_stayed if follows[i] else if_strays)
        return
    for i in range(lanes):
        factor = if_strays if earlier[i] else if_gone
        out[i] = values[i] * (if_stayed if follows[i] else factor)


cdef inline void credit_by_state(Lanes below, Lanes follows, Lanes earlier, double if_stayed, double if_strays,
                                 OutLanes credits, const int lanes) noexcept nogil:
    # Adds what `scale_by_state` gives to `credits`. A row that is gone gets nothing.
    cdef double factor
    cdef int i
    if not earlier:
        for i in range(lanes):
            credits[i] += below[i] * (if_stayed if follows[i] else if_strays)
        return
    for i in range(lanes):
        factor = if_strays if earlier[i] else 0
        credits[i] += below[i] * (if_stayed if follows[i] else factor)


cdef inline void add_lanes(Lanes values, OutLanes sums, const int lanes) noexcept nogil:
    cdef int i
    for i in range(lanes):
        sums[i] += values[i]


cdef inline const double* earlier_follows(const Level* path, const Edge* edge) noexcept nogil:
    return path[edge.previous].follows if edge.previous else NULL


cdef inline void descend(Level* path, const Edge* edge, const Point* points, Py_ssize_t n_points, double factor,
                         double* out, const int lanes) noexcept nogil:
    # Extends the path by `edge`. Writes the product with the player's new f, times `factor`, to `out`, (points, lanes).
    cdef Level* level = path + edge.depth
    cdef const double* undone = path[edge.previous].inverse
    cdef double absent, present
    cdef Py_ssize_t q
    level.edge = edge
    for q in range(n_points):
        absent = edge.z * (1 - points[q].t)
        present = absent + points[q].t
        level.inverse[q] = 1 / present
        scale_by_state(level[-1].product + q * lanes, level.follows, earlier_follows(path, edge),
                       factor * present * undone[q], factor * absent * undone[q], factor * edge.fraction,
                       out + q * lanes, lanes)


cdef inline void ascend(Level* path, int depth, const Point* points, Py_ssize_t n_points, double* credits,
                        Py_ssize_t stride, const int lanes) noexcept nogil:
    # Leaves the edge at `depth`, once all leaves below it have been visited: adds its contribution to its player's
    # `credits`, (players, lanes), and its `below` to its parent's. A left edge is first, and hands its array over.
    cdef Level* level = path + depth
    cdef const Edge* edge = level.edge
    cdef const Level* earlier = path + edge.previous
    cdef double counted
    cdef Py_ssize_t q
    for q in range(n_points):
        counted = (1 - earlier.edge.z) * earlier.inverse[q]
        credit_by_state(level.below + q * lanes, level.follows, earlier_follows(path, edge),
                        points[q].weight * ((1 - edge.z) * level.inverse[q] - counted),
                        points[q].weight * (points[q].off - counted), credits + edge.player * stride, lanes)
        if not edge.is_left:
            add_lanes(level.below + q * lanes, level[-1].below + q * lanes, lanes)
    if edge.is_left:
        level.below, level[-1].below = level[-1].below, level.below


cdef inline void visit_leaf(Level* path, const Edge* edge, const Point* points, Py_ssize_t n_points, double* credits,
                            Py_ssize_t stride, const int lanes) noexcept nogil:
    # `descend` and `ascend` for an edge to a leaf, whose `below` is its value times the product.
    descend(path, edge, points, n_points, edge.value, path[edge.depth].below, lanes)
    ascend(path, edge.depth, points, n_points, credits, stride, lanes)


cdef inline void visit_twins(Level* path, const Edge* left, const Point* points, Py_ssize_t n_points, double* credits,
                             Py_ssize_t stride, const int lanes) noexcept nogil:
    # `visit_leaf` for both edges of a split into two leaves, at once: a row that strays from one stays on the other.
    cdef const Edge* right = left + 1
    cdef const Level* earlier = path + left.previous
    cdef Level* level = path + left.depth
    cdef const double* product
    cdef double t, undone, counted, off, on_left, on_right, off_left, off_right, to_left, to_right
    cdef double if_gone = left.value * left.fraction + right.value * right.fraction
    cdef Py_ssize_t q
    for q in range(n_points):
        t, undone, product = points[q].t, earlier.inverse[q], level[-1].product + q * lanes
        counted = (1 - earlier.edge.z) * undone
        off = points[q].off - counted
        # Each leaf's value times f, for a row that is off its edge and for one that is on it.
        off_left, off_right = left.value * left.z * (1 - t), right.value * right.z * (1 - t)
        on_left, on_right = off_left + left.value * t, off_right + right.value * t
        to_left = left.value * (1 - left.z) - on_left * counted + off_right * off
        to_right = right.value * (1 - right.z) - on_right * counted + off_left * off
        scale_by_state(product, level.follows, earlier_follows(path, left), (on_left + off_right) * undone,
                       (on_right + off_left) * undone, if_gone, level[-1].below + q * lanes, lanes)
        credit_by_state(product, level.follows, earlier_follows(path, left), points[q].weight * undone * to_left,
                        points[q].weight * undone * to_right, credits + left.player * stride, lanes)


cdef inline void note_change(Level* path, const Edge* edge, const Point* points, Py_ssize_t n_points,
                             const int lanes) noexcept nogil:
    # Computes `Level.change` for `edge`, after `descend`, and zeroes `below`.
    cdef Level* level = path + edge.depth
    cdef const Level* earlier = path + edge.previous
    cdef double[LANES] change
    cdef double counted, if_stayed, if_strays
    cdef Py_ssize_t q, i
    memset(level.below, 0, 8 * lanes * n_points)
    for q in range(n_points):
        counted = (1 - earlier.edge.z) * earlier.inverse[q]
        if_stayed, if_strays = (1 - edge.z) * level.inverse[q] - counted, points[q].off - counted
        for i in range(lanes):
            change[i] = if_stayed * level.follows[i] + if_strays * (earlier.follows[i] - level.follows[i])
        memcpy(level.change + q * lanes, change, 8 * lanes)


cdef inline void ascend_by_pairs(Level* path, int depth, const Point* points, Py_ssize_t n_points, double* credits,
                                 Py_ssize_t stride, const int lanes) noexcept nogil:
    # `ascend` for interaction values. `credits` is (players, lanes), and pairs this edge's player with every player.
    # The player's own entry gets its plain Shapley value.
    cdef Level* level = path + depth
    cdef double* pair
    cdef double[LANES] total
    cdef double below, value = level.edge.value
    cdef Py_ssize_t q, i, above
    for q in range(n_points):
        for i in range(lanes):
            below = level.below[q * lanes + i] + value * level.product[q * lanes + i]
            path[depth - 1].below[q * lanes + i] += below
            level.change[q * lanes + i] *= points[q].weight * below
    for above in range(depth):  # The root's change is 1.
        if above and path[above].edge.player == level.edge.player:
            continue
        pair = credits + stride * (path[above].edge.player if above else level.edge.player)
        memcpy(total, pair, 8 * lanes)
        for q in range(n_points):
            for i in range(lanes):
                total[i] += level.change[q * lanes + i] * path[above].change[q * lanes + i]
        memcpy(pair, total, 8 * lanes)
