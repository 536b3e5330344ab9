"""TreeSHAP at a vector leaf. `shapley.pyx` explains the method and its words.

Only a leaf's value differs between outputs. So each player on its path gets a *unit* credit, as if the value were 1,
and that times the leaf's vector is added to the player's credits. Nothing is summed on the way up the tree.
"""
from libc.string cimport memcpy

from fastboost._kernels.predict.path cimport LANES, Lanes, Level, Point


ctypedef struct Ledger:  # This says where the credits of one block of rows go.
    double* credits  # (slots, outputs, lanes), where a *slot* is a player or a pair of players
    Py_ssize_t n_players
    Py_ssize_t n_outputs


cdef inline void add_credit(const Ledger* ledger, Py_ssize_t slot, Lanes unit, const double* vector,
                            const int lanes) noexcept nogil:
    # Adds `vector`, (outputs,), times `unit`, (lanes,), to the credits of `slot`.
    cdef double* credits = ledger.credits + slot * ledger.n_outputs * lanes
    cdef double value
    cdef Py_ssize_t output, i
    for output in range(ledger.n_outputs):
        value = vector[output]
        for i in range(lanes):
            credits[output * lanes + i] += unit[i] * value


cdef inline void mark_last_edges(Level* path, int depth) noexcept nogil:
    # Sets `is_last` on the path down to `depth`. A player's last edge has its z and o for the whole path.
    cdef int above
    for above in range(1, depth + 1):
        path[above].is_last = True
        path[path[above].edge.previous].is_last = False


cdef inline void credit_players(const Ledger* ledger, const Level* path, int depth, const Point* points,
                                Py_ssize_t n_points, const double* vector, Py_ssize_t slot_step,
                                const int lanes) noexcept nogil:
    # Adds the Shapley values of the leaf at `depth`, after `descend`. Player p has the slot p * slot_step.
    cdef const double* product = path[depth].product
    cdef const Level* level
    cdef double[LANES] if_off, unit
    cdef double factor
    cdef Py_ssize_t above, q, i
    for i in range(lanes):
        if_off[i] = 0
    for q in range(n_points):  # Where o is 0, the unit credit is the same for every player.
        factor = points[q].weight * points[q].off
        for i in range(lanes):
            if_off[i] += factor * product[q * lanes + i]
    for above in range(1, depth + 1):
        level = path + above
        if not level.is_last:
            continue
        for i in range(lanes):
            unit[i] = 0
        for q in range(n_points):
            factor = points[q].weight * (1 - level.edge.z) * level.inverse[q]
            for i in range(lanes):
                unit[i] += factor * product[q * lanes + i]
        for i in range(lanes):
            unit[i] = unit[i] if level.follows[i] else if_off[i]
        add_credit(ledger, level.edge.player * slot_step, unit, vector, lanes)


cdef inline void note_ratio(Level* level, const Point* points, Py_ssize_t n_points, const int lanes) noexcept nogil:
    # Stores the whole of the player's (o - z) / f in `level.change`, after `descend`.
    cdef double[LANES] ratio
    cdef double if_on, if_off
    cdef Py_ssize_t q, i
    for q in range(n_points):
        if_on, if_off = (1 - level.edge.z) * level.inverse[q], points[q].off
        for i in range(lanes):
            ratio[i] = if_on if level.follows[i] else if_off
        memcpy(level.change + q * lanes, ratio, 8 * lanes)


cdef inline void credit_pairs(const Ledger* ledger, const Level* path, int depth, const Point* points,
                              Py_ssize_t n_points, const double* vector, const int lanes) noexcept nogil:
    # Adds twice the interaction of each pair of players above the leaf at `depth`, after `note_ratio`.
    cdef double* weighted = path[depth].below  # A vector leaf has no other use for it.
    cdef double[LANES] unit
    cdef Py_ssize_t lower, upper, q, i
    for lower in range(2, depth + 1):
        if not path[lower].is_last:
            continue
        for q in range(n_points):
            for i in range(lanes):
                unit[i] = points[q].weight * path[depth].product[q * lanes + i] * path[lower].change[q * lanes + i]
            memcpy(weighted + q * lanes, unit, 8 * lanes)
        for upper in range(1, lower):
            if not path[upper].is_last:
                continue
            for i in range(lanes):
                unit[i] = 0
            for q in range(n_points):
                for i in range(lanes):
                    unit[i] += weighted[q * lanes + i] * path[upper].change[q * lanes + i]
            add_credit(ledger, path[lower].edge.player * ledger.n_players + path[upper].edge.player, unit, vector,
                       lanes)
