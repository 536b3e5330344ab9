/* A copy of the thread pool on the busiest machine there could be: whenever it reads the clock, its helpers have just
 * begun or ended a rest. test_busy_machine.py compiles it. */
#define _GNU_SOURCE
#include <time.h>

static int read_restless_clock(clockid_t clock, struct timespec *now);
#define clock_gettime read_restless_clock
#include "pool.h"

static int read_restless_clock(clockid_t clock, struct timespec *now) {
    static int64_t n_reads;
    uint64_t draw = (uint64_t)fb_add(&n_reads, 1) * UINT64_C(0x9E3779B97F4A7C15);
    draw = (draw ^ draw >> 31) * UINT64_C(0x9E3779B97F4A7C15);
    fb_store(&fb_rest.n_threads, (int64_t)(draw >> 62));
    fb_store(&fb_rest.until, (int64_t)(draw >> 61 & 1));
    *now = (struct timespec){0};
    return 0;
}

int available(int n_threads) { return fb_pool_available(n_threads); }
