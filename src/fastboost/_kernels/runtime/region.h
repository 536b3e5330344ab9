/* A parallel region: numbered tasks that one thread posts, and that others may join it in running. See pool.h.
 *
 * The tasks are divided into lanes of consecutive numbers. A thread empties the lane of its seat first, and then the
 * others. So threads rarely contend for one counter, and successive passes over an array give each core the part that
 * is already in its cache. The poster waits only for threads that took a seat, and never for one that has not arrived.
 */
#pragma once

#include <stddef.h>

#include "platform.h"

enum { FB_LANES = 16 };

typedef void (*fb_task_t)(void *job, ptrdiff_t index, int seat);
typedef void (*fb_poll_t)(void *job);

typedef struct {
    fb_task_t task;
    void *job;
    ptrdiff_t count;
    int n_threads;
    fb_poll_t poll; /* NULL for a kernel's tasks; for coarse jobs, what the poster calls now and then while it waits */
} fb_tasks_t;

typedef struct {
    int64_t value;
    char rest_of_cache_line[56];
} fb_counter_t;

typedef struct {
    int64_t seats; /* three 16-bit fields, from the lowest: helpers seated; threads allowed, or 0 once closed; depth */
    /* Written by the poster before it opens the seats, and read by a helper only while it is seated. */
    fb_tasks_t tasks;
    int n_lanes, poster;
    int64_t poll_due; /* Only the poster uses this. */
    char apart[64];
    fb_counter_t is_taken, n_finished, n_claimed[FB_LANES];
} fb_region_t;

static inline int fb_n_seated(int64_t seats) { return seats & 0xFFFF; }
static inline int fb_n_allowed(int64_t seats) { return seats >> 16 & 0xFFFF; }
static inline int fb_depth_of(int64_t seats) { return (int)(seats >> 32); }

/* Posts `tasks`. `depth` counts the coarse jobs that enclose them, and `poster` is the posting member of the team. */
static inline void fb_open_region(fb_region_t *region, fb_tasks_t tasks, int depth, int poster) {
    region->tasks = tasks, region->poster = poster;
    region->n_lanes = tasks.poll ? 1 : (int)fb_min(tasks.n_threads, FB_LANES); /* coarse jobs start in order */
    region->n_finished.value = 0;
    for (int lane = 0; lane < region->n_lanes; lane++)
        region->n_claimed[lane].value = 0;
    fb_store(&region->seats, (int64_t)depth << 32 | (int64_t)tasks.n_threads << 16);
}

/* Returns the seat that `seats` offers to a member of the team, or 0 if none. The poster has seat 0. An outermost
 * region seats members by their numbers, so that each keeps its scratch memory and its rows from pass to pass. */
static inline int fb_seat_for(int64_t seats, int member) {
    int seat = fb_depth_of(seats) ? fb_n_seated(seats) + 1 : member;
    return seat < fb_n_allowed(seats) ? seat : 0;
}

/* Runs tasks until all have been claimed, and then closes the region, so that no thread takes a second seat. */
static void fb_run_from_seat(fb_region_t *region, int seat) {
    fb_tasks_t tasks = region->tasks;
    int n_lanes = region->n_lanes;
    for (int turn = 0; turn < n_lanes && (!turn || fb_n_allowed(fb_load(&region->seats))); turn++) {
        int lane = (seat + turn) % n_lanes;
        ptrdiff_t first = tasks.count * lane / n_lanes, size = tasks.count * (lane + 1) / n_lanes - first, claimed;
        int64_t *counter = &region->n_claimed[lane].value;
        while (fb_load(counter) < size && (claimed = fb_add(counter, 1)) <= size)
            tasks.task(tasks.job, first + claimed - 1, seat);
    }
    for (int64_t seats; fb_n_allowed(seats = fb_load(&region->seats));)
        fb_swap_if(&region->seats, seats, seats & ~INT64_C(0xFFFF0000));
}

/* Whether every helper has left a closed region. */
static inline int fb_is_finished(fb_region_t *region) {
    return fb_load(&region->n_finished.value) == fb_n_seated(fb_load(&region->seats));
}
