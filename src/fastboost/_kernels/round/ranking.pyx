"""Gradients of the pairwise ranking losses, and DCG.

The rows of query q are order[starts[q]:starts[q + 1]]. `sort_queries` sorts those ranges in place, so that the next
round finds them nearly sorted. `raw` (the scores) and `gains` (the relevance) are indexed by row, and `discounts` by
rank. One thread at a time works on a query, in steps that `queries.pxd` schedules.
"""
from libc.math cimport fabs
from libc.stdint cimport int64_t

from fastboost._kernels.round.queries cimport QueryWork, run_queries
from fastboost._kernels.runtime.maths cimport exp, log, softplus
from fastboost._kernels.runtime.memory cimport address_of, start_of
from fastboost._kernels.runtime.threads cimport threads_for

import numpy as np


cdef enum:  # estimated nanoseconds of a step, for each row of the query
    SORT_COST = 30
    GRADIENT_COST = 2
    LOSS_COST = 8

cdef enum:
    MIN_PARTNERS = 128  # If pairs count alike, a long query's rows each meet only so many others, or up to twice that.


ctypedef struct Query:  # scratch for one query; each array has `count` entries, in order of rank
    Py_ssize_t count
    double* score
    double* gain
    double* odds  # exp(score - the query's highest score)
    double* g
    double* h
    double* total  # one entry: the sum so far of the pairs' absolute gradients
    double* pair_terms  # (2, count): the gradients and Hessians of the pairs that one row forms with lower ranks


ctypedef struct QueryJob:
    int64_t* order
    const int64_t* starts
    const double* raw
    const double* gains
    double* losses  # (queries,); only `pair_losses` uses it
    # For gradients alone:
    const double* inverse_dcgs
    const double* discounts
    Py_ssize_t depth
    double* scratch  # (rooms, scratch_size)
    Py_ssize_t scratch_size
    double* g
    double* h


cdef inline Py_ssize_t count_gaps(Py_ssize_t count) noexcept nogil:
    # Returns the number of passes of the Shell sort for `count` rows. Their gaps are ..., 40, 13, 4, 1.
    cdef Py_ssize_t gap = 1, n_gaps = 1
    while gap < count // 24:
        gap, n_gaps = 3 * gap + 1, n_gaps + 1
    return n_gaps


cdef void sort_steps(void* shared, Py_ssize_t query, Py_ssize_t first, Py_ssize_t end, int room) noexcept nogil:
    # Sorts a query's rows by descending `raw`, with ties by row index. A step is a pass of a Shell sort, which reduces
    # to insertion sort for short queries.
    cdef const QueryJob* job = <const QueryJob*>shared
    cdef const double* raw = job.raw
    cdef int64_t* rows = job.order + job.starts[query]
    cdef Py_ssize_t i, place, gap = 0, count = job.starts[query + 1] - job.starts[query], n_gaps = count_gaps(count)
    cdef int64_t row
    for _ in range(first, n_gaps):
        gap = 3 * gap + 1
    for _ in range(first, min(end, n_gaps)):
        for i in range(gap, count):
            row, place = rows[i], i
            while place >= gap and (raw[rows[place - gap]] < raw[row]
                                    or (raw[rows[place - gap]] == raw[row] and rows[place - gap] > row)):
                rows[place] = rows[place - gap]
                place -= gap
            rows[place] = row
        gap //= 3


def sort_queries(order, starts, const double[::1] raw, int n_threads):
    """Sort each query's range of `order` in place by descending score `raw`. Ties go to the earlier row."""
    cdef Py_ssize_t query, longest = 0, n_queries = len(starts) - 1
    cdef QueryJob job
    job.order, job.starts, job.raw = <int64_t*>address_of(order), <const int64_t*>address_of(starts), start_of(raw)
    for query in range(n_queries):
        longest = max(longest, job.starts[query + 1] - job.starts[query])
    run_queries(QueryWork(sort_steps, &job, job.starts, n_queries, count_gaps(longest), SORT_COST),
                threads_for(n_threads, 10 * raw.shape[0]))


cdef inline Py_ssize_t stride_for(Py_ssize_t count) noexcept nogil:
    # Returns how many of the pairs in a query of `count` rows each chosen pair stands for.
    return max(1, count // MIN_PARTNERS)


cdef inline Py_ssize_t count_partners(Py_ssize_t count, Py_ssize_t place, Py_ssize_t stride) noexcept nogil:
    # Returns how many of place + 1, place + 1 + stride and so on lie below `count`.
    return (count - place - 2 + stride) // stride


cdef inline void add_pairs(Query q, Py_ssize_t top, const double* discounts, double inverse_dcg,
                           bint by_score_gap, const Py_ssize_t stride) noexcept nogil:
    # Pairs the row at rank `top` with every `stride`-th row below it, and adds the pairs' derivatives to the lower
    # rows. They are also left in `q.pair_terms`, for the caller to sum for the top row in a fixed order. If
    # `by_score_gap`, a pair's weight is divided by 0.01 plus the difference of its scores.
    cdef Py_ssize_t pair, low, n_pairs = count_partners(q.count, top, stride)
    cdef double gap, weight, p_swapped
    cdef double gain = q.gain[top], odds = q.odds[top], score = q.score[top], discount = discounts[top]
    cdef double* pair_g = q.pair_terms
    cdef double* pair_h = q.pair_terms + q.count
    for pair in range(n_pairs):
        low = top + 1 + pair * stride
        gap = gain - q.gain[low]
        weight = fabs(gap) * (discount - discounts[low]) * inverse_dcg if inverse_dcg else (stride if gap else 0.0)
        weight = weight / (0.01 + score - q.score[low]) if by_score_gap else weight
        p_swapped = (q.odds[low] if gap > 0 else odds) / (odds + q.odds[low])
        pair_g[pair] = weight * p_swapped if gap > 0 else -weight * p_swapped
        pair_h[pair] = weight * p_swapped * (1 - p_swapped)
    for pair in range(n_pairs):
        q.g[top + 1 + pair * stride] += pair_g[pair]
        q.h[top + 1 + pair * stride] += pair_h[pair]


cdef void add_tops(Query q, Py_ssize_t first, Py_ssize_t end, const double* discounts,
                   double inverse_dcg) noexcept nogil:
    # Adds the pairs whose higher row has a rank in [first, end) to `q.g`, `q.h` and `q.total`. `inverse_dcg` is
    # 1 / ideal DCG, or 0 to weight all pairs of unequal gain alike.
    cdef Py_ssize_t top, pair, stride = 1 if inverse_dcg else stride_for(q.count)
    cdef double g, h, total = q.total[0]
    for top in range(first, min(end, q.count - 1)):
        if stride == 1:  # A constant lets the loop be vectorised.
            add_pairs(q, top, discounts, inverse_dcg, inverse_dcg > 0 and q.score[0] > q.score[q.count - 1], 1)
        else:
            add_pairs(q, top, discounts, 0, False, stride)
        g = h = 0
        for pair in range(count_partners(q.count, top, stride)):
            g, h = g + q.pair_terms[pair], h + q.pair_terms[q.count + pair]
            total += fabs(q.pair_terms[pair])
        q.g[top] -= g
        q.h[top] += h
    q.total[0] = total


cdef void gradient_steps(void* shared, Py_ssize_t query, Py_ssize_t first, Py_ssize_t end, int room) noexcept nogil:
    # Step k pairs the row at rank k with those below it. The last step writes the query's gradients and Hessians.
    cdef const QueryJob* job = <const QueryJob*>shared
    cdef const int64_t* rows = job.order + job.starts[query]
    cdef Py_ssize_t i, count = job.starts[query + 1] - job.starts[query]
    cdef double* own = job.scratch + room * job.scratch_size
    cdef Query q = Query(count, own, own + count, own + 2 * count, own + 3 * count, own + 4 * count, own + 7 * count,
                         own + 5 * count)
    if first == 0:
        q.total[0] = 0
        for i in range(count):
            q.score[i], q.gain[i] = job.raw[rows[i]], job.gains[rows[i]]
        for i in range(count):
            q.odds[i] = exp(q.score[i] - q.score[0])
            q.g[i] = q.h[i] = 0
    add_tops(q, first, end, job.discounts, job.inverse_dcgs[query])
    if end < min(job.depth, count):
        return
    cdef double total = 2 * q.total[0]  # A pair counts for both of its rows.
    cdef double factor = log(1 + total) * 1.4426950408889634 / total if total > 1e-9 else 1
    for i in range(count):
        job.g[rows[i]], job.h[rows[i]] = factor * q.g[i], factor * q.h[i]


def fill_pair_gradients(order, starts, const double[::1] gains, const double[::1] raw,
                        const double[::1] inverse_dcgs, const double[::1] discounts, Py_ssize_t depth,
                        double[::1] gradients, double[::1] hessians, int n_threads):
    """Write each row's gradient and Hessian of the pairwise logistic loss. Queries must already be sorted by score.

    Only pairs with a row in the top `depth` ranks count. `inverse_dcgs` gives each query's 1 / ideal DCG for
    LambdaRank, or 0 for unweighted pairs. `discounts` must cover the longest query. A query whose pairs' absolute
    gradients sum to t is scaled by log2(1 + t) / t, so that a few long queries do not dominate.
    """
    cdef Py_ssize_t scratch_size = 7 * discounts.shape[0] + 8
    cdef double[::1] scratch = np.empty(n_threads * scratch_size)
    cdef QueryJob job = QueryJob(
        <int64_t*>address_of(order), <const int64_t*>address_of(starts), start_of(raw), start_of(gains), NULL,
        start_of(inverse_dcgs), start_of(discounts), depth, <double*>start_of(scratch), scratch_size,
        <double*>start_of(gradients), <double*>start_of(hessians))
    run_queries(QueryWork(gradient_steps, &job, job.starts, inverse_dcgs.shape[0], depth, GRADIENT_COST),
                threads_for(n_threads, 50 * raw.shape[0]))


def dcg(const int64_t[::1] order, const int64_t[::1] starts, const double[::1] raw, const double[::1] gains,
        const double[::1] discounts):
    """Return each query's discounted cumulative gain over its first len(discounts) ranks, averaged over ties.

    Queries must already be sorted by score. Tied rows share their ranks, so their order in the table earns nothing.
    """
    result = np.zeros(starts.shape[0] - 1)
    cdef double[::1] out = result
    cdef Py_ssize_t query, first, end, last
    cdef double gain, discount
    for query in range(out.shape[0]):
        first, last = starts[query], min(starts[query] + discounts.shape[0], starts[query + 1])
        while first < last:
            end, gain, discount = first, 0, 0
            while end == first or (end < starts[query + 1] and raw[order[end]] == raw[order[first]]):
                gain += gains[order[end]]
                discount += discounts[end - starts[query]] if end < last else 0
                end += 1
            out[query] += gain / (end - first) * discount
            first = end
    return result


cdef void loss_steps(void* shared, Py_ssize_t query, Py_ssize_t first, Py_ssize_t end, int room) noexcept nogil:
    # Step k adds the losses of the pairs in which the query's row k is the more relevant.
    cdef const QueryJob* job = <const QueryJob*>shared
    cdef const int64_t* rows = job.order + job.starts[query]
    cdef double total = job.losses[query]
    cdef Py_ssize_t i, j
    for i in range(first, end):
        for j in range(job.starts[query + 1] - job.starts[query]):
            if job.gains[rows[i]] > job.gains[rows[j]]:
                total += softplus(job.raw[rows[j]] - job.raw[rows[i]])
    job.losses[query] = total


def pair_losses(order, starts, const double[::1] gains, const double[::1] raw, int n_threads):
    """Return each query's pairwise logistic loss, summed over its pairs of rows with unequal relevance `gains`."""
    losses = np.zeros(len(starts) - 1)
    cdef QueryJob job
    job.order, job.starts = <int64_t*>address_of(order), <const int64_t*>address_of(starts)
    job.raw, job.gains, job.losses = start_of(raw), start_of(gains), <double*>address_of(losses)
    run_queries(QueryWork(loss_steps, &job, job.starts, len(losses), raw.shape[0], LOSS_COST),
                threads_for(n_threads, 50 * raw.shape[0]))
    return losses
