"""TreeSHAP at a vector leaf. `shapley.pyx` explains the method and its words.

Only a leaf's value differs between outputs. So each player on its path gets a *unit* credit, as if the value were 1,
and that times the leaf's vector is added to the player's credits. Nothing is summed on the way up the tree.

`credits` is (slots, outputs, lanes), where a *slot* is a player or a pair of players. With many outputs it outgrows the
first-level cache, so the additions to a slot wait in a `Queue`, and one pass over the slot makes them all, in order.
"""
from libc.string cimport memcpy

from fastboost._kernels.predict.path cimport LANES, Level, Point


cdef enum:
    N_QUEUES = 64  # Slot s uses queue s % N_QUEUES.
    QUEUE_SIZE = 4
    MIN_QUEUED_OUTPUTS = 8  # With fewer outputs, adding at once is faster.


ctypedef struct Queue:
    double units[QUEUE_SIZE * LANES]  # (count, lanes)
    const double* vectors[QUEUE_SIZE]
    Py_ssize_t slot
    Py_ssize_t count
    Py_ssize_t padding[2]  # This makes every queue start a cache line.

ctypedef struct Ledger:  # This says where the credits of one block of rows go.
    double* credits
    Queue* queues  # (N_QUEUES,)
    Py_ssize_t n_players
    Py_ssize_t n_outputs


cdef inline void add_products(double* credits, Py_ssize_t n_outputs, const double* units, const double** vectors,
                              const int count, const int lanes) noexcept nogil:
    # Adds `count` products in turn to `credits`, (outputs, lanes): each of `units`, (count, lanes), times its vector.
    # `count` must be a constant, so that its loops unroll and the loop over lanes is the one that vectorises.
    cdef double[QUEUE_SIZE * LANES] own  # This copy cannot overlap `credits`.
    cdef double[QUEUE_SIZE] values
    cdef double total
    cdef Py_ssize_t output, k, i
    for i in range(count * lanes):
        own[i] = units[i]
    for output in range(n_outputs):
        for k in range(count):
            values[k] = vectors[k][output]
        for i in range(lanes):
            total = credits[output * lanes + i]
            for k in range(count):
                total += own[k * lanes + i] * values[k]
            credits[output * lanes + i] = total


cdef inline void empty_queue(const Ledger* ledger, Queue* queue) noexcept nogil:
    cdef double* credits = ledger.credits + queue.slot * ledger.n_outputs * LANES
    cdef Py_ssize_t k
    if queue.count == QUEUE_SIZE:
        add_products(credits, ledger.n_outputs, queue.units, queue.vectors, QUEUE_SIZE, LANES)
    else:
        for k in range(queue.count):
            add_products(credits, ledger.n_outputs, &queue.units[k * LANES], &queue.vectors[k], 1, LANES)
    queue.count = 0


cdef inline void empty_queues(const Ledger* ledger) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(N_QUEUES):
        if ledger.queues[index].count:
            empty_queue(ledger, ledger.queues + index)


cdef inline void add_credit(const Ledger* ledger, Py_ssize_t slot, const double* unit, const double* vector,
                            const int lanes) noexcept nogil:
    # Adds `vector`, (outputs,), times `unit`, (lanes,), to the credits of `slot`, now or when its queue is emptied.
    if lanes == 1 or ledger.n_outputs < MIN_QUEUED_OUTPUTS:
        add_products(ledger.credits + slot * ledger.n_outputs * lanes, ledger.n_outputs, unit, &vector, 1, lanes)
        return
    cdef Queue* queue = ledger.queues + slot % N_QUEUES
    cdef Py_ssize_t i
    if queue.count == QUEUE_SIZE or (queue.count and queue.slot != slot):
        empty_queue(ledger, queue)
    cdef double* waiting = &queue.units[queue.count * LANES]
    for i in range(LANES):
        waiting[i] = unit[i]
    queue.slot, queue.vectors[queue.count] = slot, vector
    queue.count += 1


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
