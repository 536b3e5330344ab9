"""Cox's partial likelihood with Efron's correction for ties, and the concordance index.

All arrays are (rows,), sorted by ascending duration, and `events` is 1 for an event and 0 for a censored row. `starts`
holds the bounds of the runs of equal durations, (runs + 1,). `firsts` is the first run in which each row is at risk,
which is later than 0 if it entered late, and never later than its own. Sums run over all rows in that order on one
thread, so they are the same on any cluster.
"""
from libc.stdint cimport int64_t

from fastboost._kernels.runtime.maths cimport exp, log
from fastboost._kernels.runtime.waves cimport count_work

import numpy as np


cdef enum:  # These estimates, in nanoseconds, space out the checks for Ctrl-C.
    TERM_COST = 10  # A row, or a tie, adds its share to the likelihood.
    TREE_COST = 100  # A large Fenwick tree is updated or queried once.


def cox(const double[::1] raw, const double[::1] events, const double[::1] weights, const double[::1] counts,
        const int64_t[::1] starts, const int64_t[::1] firsts, bint wants_loss):
    """Return each row's expected number of events, and the negative log partial likelihood.

    The latter is valid only if `wants_loss`. A row's gradient is its expected number of events minus its event. The log
    hazards `raw` must lie in [-300, 0], so that no sum overflows or underflows. For Efron's correction a row counts as
    `counts` tied rows, and tied events share their mean weight.
    """
    result = np.empty(raw.shape[0])
    cdef double[::1] risks = result
    # Each run's step of the cumulative hazard: [0] for rows at risk throughout it, [1] for rows with an event in it.
    cdef double[:, ::1] steps = np.zeros((starts.shape[0], 2))
    cdef double[::1] entering = np.zeros(starts.shape[0])  # the summed risk of the rows that enter at each run
    cdef double[::1] before = np.zeros(starts.shape[0])  # the cumulative hazard before each run
    cdef double at_risk = 0, total = 0, hazard = 0, event_risk, weight, n_events, denominator, share
    cdef Py_ssize_t run, row, tie, work = 0
    with nogil:
        for row in range(raw.shape[0]):
            risks[row] = exp(raw[row])
            entering[firsts[row]] += weights[row] * risks[row]
        for run in range(starts.shape[0] - 2, -1, -1):
            event_risk = weight = n_events = 0
            for row in range(starts[run], starts[run + 1]):
                at_risk += weights[row] * risks[row] * (1 - events[row])
                event_risk += weights[row] * risks[row] * events[row]
                weight += weights[row] * events[row]
                n_events += counts[row] * events[row]
                total -= weights[row] * events[row] * raw[row]
                count_work(&work, TERM_COST)
            for tie in range(<Py_ssize_t>n_events):
                share = 1 - tie / n_events
                denominator = at_risk + share * event_risk
                steps[run, 0] += weight / (n_events * denominator)
                steps[run, 1] += weight / (n_events * denominator) * share
                if wants_loss:
                    total += weight / n_events * log(denominator)
                count_work(&work, TERM_COST)
            at_risk = max(at_risk + event_risk - entering[run], 0)  # Rounding could make it negative.
        for run in range(starts.shape[0] - 1):
            before[run] = hazard
            for row in range(starts[run], starts[run + 1]):
                risks[row] *= (hazard - before[firsts[row]]) + steps[run, <Py_ssize_t>events[row]]
            hazard += steps[run, 0]
    return result, total


def concordant_pairs(const int64_t[::1] ranks, const double[::1] events, const double[::1] weights,
                     const int64_t[::1] starts, const int64_t[::1] firsts, const int64_t[::1] entrants):
    """Return the weight of the concordant pairs, and the weight of all comparable pairs. Their ratio is Harrell's C.

    A pair is comparable if one row's event precedes the other row's end, or coincides with its censoring, and the
    other row had entered by then. `entrants` lists the rows that enter late, by ascending `firsts`. A pair is
    concordant if that row has the higher risk, and counts half if the risks tie. `ranks` are the ranks of the risks,
    from 0 and under the number of rows. A Fenwick tree holds the weights of the rows known to last longer, by rank.
    """
    cdef double[::1] tree = np.zeros(ranks.shape[0] + 1)
    cdef double right = 0, pairs = 0, later = 0
    cdef Py_ssize_t run, row, work = 0, n_entered = entrants.shape[0]
    with nogil:
        for run in range(starts.shape[0] - 2, -1, -1):
            for row in range(starts[run], starts[run + 1]):
                later += insert(tree, ranks[row], weights[row] * (1 - events[row]))
                count_work(&work, TREE_COST)
            for row in range(starts[run], starts[run + 1]):
                if events[row]:
                    right += weights[row] * (below(tree, ranks[row]) + below(tree, ranks[row] + 1)) / 2
                    pairs += weights[row] * later
                    count_work(&work, TREE_COST)
            for row in range(starts[run], starts[run + 1]):
                later += insert(tree, ranks[row], weights[row] * events[row])
                count_work(&work, TREE_COST)
            while n_entered and firsts[entrants[n_entered - 1]] == run:
                n_entered -= 1
                later += insert(tree, ranks[entrants[n_entered]], -weights[entrants[n_entered]])
                count_work(&work, TREE_COST)
    return right, pairs


cdef inline double insert(double[::1] tree, Py_ssize_t rank, double weight) noexcept nogil:
    # Adds `weight` at `rank` to the Fenwick tree, and returns `weight`.
    rank += 1
    while weight and rank < tree.shape[0]:
        tree[rank] += weight
        rank += rank & -rank
    return weight


cdef inline double below(double[::1] tree, Py_ssize_t rank) noexcept nogil:
    # Returns the total weight in the Fenwick tree at ranks under `rank`.
    cdef double total = 0
    while rank:
        total += tree[rank]
        rank -= rank & -rank
    return total
