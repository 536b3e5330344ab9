"""The path from a tree's root to the edge being visited, and TreeSHAP's steps along it for a block of rows.

`shapley.pyx` explains the method and its terms. In `credits`, one player's lanes start `stride` after the last's.
"""
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset


cdef enum:
    LANES = 32  # rows in a block


ctypedef struct Edge:  # from a split to one of its children
    double threshold
    double fraction  # the child's share of the split's cover
    double z  # the product of `fraction` over this player's edges on the path, including this one
    double value  # the child's value if it is a leaf, else 0; for a vector leaf, its row in `Paths.vectors`
    int32_t feature
    int32_t player
    int32_t depth  # of the child
    int32_t previous  # the depth of the same player's previous edge on the path, or 0
    int32_t first_category
    int32_t set_size
    int32_t is_left
    int32_t takes_missing
    int32_t next_depth  # the depth of the next edge in depth-first order, or 1 at the end of a tree
    int32_t is_leaf  # whether the child is a leaf

ctypedef struct Point:  # a Gauss-Legendre quadrature point on [0, 1]
    double t
    double weight
    double off  # (o - z) / f where o is 0, which is -1 / (1 - t)

ctypedef struct Level:  # the state at one depth of the current path; a lane is one row of the block
    const Edge* edge
    double* follows  # (lanes,): o
    double* inverse  # (points,): 1 / f where o is 1
    double* product  # (points, lanes): the product of every player's f, down to this edge
    double* below  # (points, lanes): the sum of value * product over the leaves below that have been visited
    double* change  # (points, lanes), for interactions: (o - z) / f, less that of the player's previous edge
    bint is_last  # at a vector leaf: whether no edge further down has the same player


cdef inline void follow(const Edge* edge, const int32_t* categories, const double* x, const double* before, double* out,
                        const int lanes) noexcept nogil:
    # Computes o for `edge`: out[i] is before[i] if the feature value x[i] takes the edge, and else 0.
    cdef double[LANES] taken
    cdef double code, threshold = edge.threshold, if_missing = edge.takes_missing
    cdef double if_left = edge.is_left, if_right = 1 - if_left
    cdef int i, k
    for i in range(lanes):
        taken[i] = if_left if x[i] <= threshold else if_right  # a categorical split's threshold is NaN
        taken[i] = taken[i] if x[i] == x[i] else if_missing
    for k in range(edge.set_size):
        code = categories[edge.first_category + k]
        for i in range(lanes):
            taken[i] = if_left if x[i] == code else taken[i]
    for i in range(lanes):
        taken[i] *= before[i]
    for i in range(lanes):
        out[i] = taken[i]  # faster than `memcpy`, whose narrower stores stall the loads that come next


cdef inline void descend(Level* path, const Edge* edge, const Point* points, Py_ssize_t n_points,
                         const int lanes) noexcept nogil:
    # Extends the path by `edge`: updates the product for the player's new f, and zeroes `below`. For each row exactly
    # one of three indicators is 1: it has followed all this player's edges (stayed), it leaves them at this edge
    # (strays), or it left at an earlier one (gone).
    cdef Level* level = path + edge.depth
    cdef const Level* earlier = path + edge.previous
    cdef const double* above = path[edge.depth - 1].product
    cdef double[LANES] stayed, strays, gone, product
    cdef double absent, present, if_stayed, if_strays, fraction = edge.fraction
    cdef Py_ssize_t q, i
    level.edge = edge
    for i in range(lanes):
        stayed[i], strays[i] = level.follows[i], earlier.follows[i] - level.follows[i]
        gone[i] = fraction * (1 - earlier.follows[i])
    for q in range(n_points):
        absent = edge.z * (1 - points[q].t)
        present = absent + points[q].t
        level.inverse[q] = 1 / present
        if_stayed, if_strays = present * earlier.inverse[q], absent * earlier.inverse[q]
        for i in range(lanes):
            product[i] = above[q * lanes + i] * (stayed[i] * if_stayed + strays[i] * if_strays + gone[i])
        memcpy(level.product + q * lanes, product, 8 * lanes)
        memset(level.below + q * lanes, 0, 8 * lanes)


cdef inline void ascend(Level* path, int depth, const Point* points, Py_ssize_t n_points, double* credits,
                        Py_ssize_t stride, const int lanes) noexcept nogil:
    # Leaves the edge at `depth`, once all leaves below it have been visited: adds its contribution to its player's
    # `credits`, (players, lanes), and adds its `below` to its parent's.
    cdef const Level* level = path + depth
    cdef const Level* earlier = path + level.edge.previous
    cdef const double* below = level.below
    cdef double* above = path[depth - 1].below
    cdef double[LANES] stayed, strays, total
    cdef double counted, if_stayed, if_strays
    cdef Py_ssize_t q, i
    for i in range(lanes):
        stayed[i] = strays[i] = 0
    for q in range(n_points):
        counted = (1 - earlier.edge.z) * earlier.inverse[q]
        if_stayed = points[q].weight * ((1 - level.edge.z) * level.inverse[q] - counted)
        if_strays = points[q].weight * (points[q].off - counted)
        for i in range(lanes):
            stayed[i] += if_stayed * below[q * lanes + i]
            strays[i] += if_strays * below[q * lanes + i]
            total[i] = above[q * lanes + i] + below[q * lanes + i]
        memcpy(above + q * lanes, total, 8 * lanes)
    credits += level.edge.player * stride
    for i in range(lanes):
        total[i] = credits[i] + (stayed[i] * level.follows[i] + strays[i] * (earlier.follows[i] - level.follows[i]))
    memcpy(credits, total, 8 * lanes)


cdef inline void visit_leaf(const Level* path, const Edge* edge, const Point* points, Py_ssize_t n_points,
                            double* credits, Py_ssize_t stride, const int lanes) noexcept nogil:
    # `descend` and `ascend` fused, for an edge to a leaf. Half of all edges are such, and their state need not be
    # stored.
    cdef const Level* earlier = path + edge.previous
    cdef const double* follows = path[edge.depth].follows
    cdef const double* product = path[edge.depth - 1].product
    cdef double* above = path[edge.depth - 1].below
    cdef double[LANES] gone, total, credit
    cdef double absent, present, counted, if_stayed, if_strays, credit_stayed, credit_strays, below
    cdef Py_ssize_t q, i
    credits += edge.player * stride
    for i in range(lanes):
        gone[i], credit[i] = edge.value * edge.fraction * (1 - earlier.follows[i]), credits[i]
    for q in range(n_points):
        absent = edge.z * (1 - points[q].t)
        present, counted = absent + points[q].t, (1 - earlier.edge.z) * earlier.inverse[q]
        if_stayed, if_strays = edge.value * present * earlier.inverse[q], edge.value * absent * earlier.inverse[q]
        credit_stayed = points[q].weight * ((1 - edge.z) / present - counted)
        credit_strays = points[q].weight * (points[q].off - counted)
        if edge.previous == 0:  # the usual case: the player's first edge, so no row left at an earlier one
            for i in range(lanes):
                below = product[q * lanes + i] * (if_stayed if follows[i] else if_strays)
                credit[i] += below * (credit_stayed if follows[i] else credit_strays)
                total[i] = above[q * lanes + i] + below
        else:
            for i in range(lanes):
                below = product[q * lanes + i] * (
                    (if_stayed if follows[i] else if_strays) * earlier.follows[i] + gone[i])
                credit[i] += below * (credit_stayed if follows[i] else credit_strays) * earlier.follows[i]
                total[i] = above[q * lanes + i] + below
        memcpy(above + q * lanes, total, 8 * lanes)
    memcpy(credits, credit, 8 * lanes)


cdef inline void note_change(Level* path, const Edge* edge, const Point* points, Py_ssize_t n_points,
                             const int lanes) noexcept nogil:
    # Computes `Level.change` for `edge`, after `descend`.
    cdef Level* level = path + edge.depth
    cdef const Level* earlier = path + edge.previous
    cdef double[LANES] change
    cdef double counted, if_stayed, if_strays
    cdef Py_ssize_t q, i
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
    for above in range(depth):  # the root's change is 1
        if above and path[above].edge.player == level.edge.player:
            continue
        pair = credits + stride * (path[above].edge.player if above else level.edge.player)
        memcpy(total, pair, 8 * lanes)
        for q in range(n_points):
            for i in range(lanes):
                total[i] += level.change[q * lanes + i] * path[above].change[q * lanes + i]
        memcpy(pair, total, 8 * lanes)
