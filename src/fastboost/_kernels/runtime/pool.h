/* A thread pool that stays efficient when other processes compete for the cores. Only threads.pyx includes this.
 *
 * A team is a set of helper threads that serves one caller at a time. The caller borrows a team, posts its tasks, and
 * works on them too. Threads claim tasks one at a time from a counter, so the caller waits only for tasks in progress,
 * and never for a helper that has not started one. Waiting threads spin briefly and then sleep. If a helper is
 * descheduled in the middle of a task, the team's callers run their tasks serially for a while.
 */
#ifndef FASTBOOST_POOL_H
#define FASTBOOST_POOL_H

#include <stddef.h>
#include <string.h>

#include "platform.h"
#ifdef __linux__
#include <sched.h>
#endif

enum {
    FB_TEAMS = 16, /* any further concurrent callers run their tasks serially */
    FB_MAX_THREADS = 1024,
    FB_IDLE_NANOSECONDS = 150000, /* how long an idle helper spins before it sleeps */
    FB_WAIT_NANOSECONDS = 100000, /* how long a caller spins on unfinished tasks before it sleeps */
    FB_STALL_NANOSECONDS = 700000, /* a wait longer than this plus the caller's own work is a stall */
    FB_ALONE_FACTOR = 20, /* after a stall, callers run serially for this multiple of its length */
    FB_MAX_ALONE_NANOSECONDS = 200000000,
    FB_COUNT_BITS = 48,
};

typedef void (*fb_task_t)(void *job, ptrdiff_t index, int thread);

typedef struct {
    int64_t ticket; /* low FB_COUNT_BITS bits: the number of unclaimed tasks; high bits: n_threads */
    int64_t unfinished; /* tasks that are unclaimed or still running */
    /* Written by the caller before it posts the ticket, and read by a helper only once it has claimed a task. */
    fb_task_t task;
    void *job;
    ptrdiff_t count;

    char apart[64]; /* keeps the fields below off the cache line of the counters */
    int64_t is_borrowed, n_numbered, has_sleepers, is_caller_sleeping;
    int64_t alone_until; /* end of the serial period; only the borrower touches this and the next line */
    int n_helpers, is_ready;
    fb_lock_t lock;
    fb_signal_t posted, finished;
} fb_team_t;

static fb_team_t fb_teams[FB_TEAMS];
static FB_THREAD_LOCAL int fb_thread_cap; /* the most threads that this thread's kernels may use; 0 for no limit */

/* threadpoolctl recognises the library by this symbol. */
FB_EXPORT const int fastboost_pool = 1;

#ifdef __linux__
static cpu_set_t fb_cores; /* the helpers' CPU affinity; if empty, they inherit that of their creator */
#endif

static inline void fb_allow_core(int core) {
#ifdef __linux__
    CPU_SET(core, &fb_cores);
#endif
}

/* Whether the ticket has an unclaimed task, and allows helper number `thread` to take part. */
static inline int fb_has_work(int64_t ticket, int thread) {
    return ticket & ((INT64_C(1) << FB_COUNT_BITS) - 1) && thread < ticket >> FB_COUNT_BITS;
}

/* Claims and runs tasks until none is left. Whichever thread finishes the last one wakes the caller. */
static void fb_work(fb_team_t *team, int thread) {
    for (int64_t ticket; fb_has_work(ticket = fb_load(&team->ticket), thread);) {
        if (!fb_swap_if(&team->ticket, ticket, ticket - 1))
            continue;
        team->task(team->job, team->count - (ticket & ((INT64_C(1) << FB_COUNT_BITS) - 1)), thread);
        if (fb_add(&team->unfinished, -1) == 0 && fb_load(&team->is_caller_sleeping)) {
            fb_lock(&team->lock);
            fb_wake_all(&team->finished);
            fb_unlock(&team->lock);
        }
    }
}

/* The main loop of a helper thread, which never exits. Helpers are numbered from 1; the caller is thread 0. */
static FB_THREAD_RESULT fb_help(void *argument) {
    fb_team_t *team = argument;
    int thread = (int)fb_add(&team->n_numbered, 1);
#ifdef __linux__
    if (CPU_COUNT(&fb_cores))
        sched_setaffinity(0, sizeof fb_cores, &fb_cores);
#endif
    for (;;) {
        fb_work(team, thread);
        int64_t idle_since = fb_nanoseconds();
        for (unsigned turn = 1; !fb_has_work(fb_load(&team->ticket), thread); turn++) {
            fb_pause();
            if (turn % 64 || fb_nanoseconds() - idle_since < FB_IDLE_NANOSECONDS)
                continue;
            fb_lock(&team->lock);
            fb_store(&team->has_sleepers, 1);
            if (!fb_has_work(fb_load(&team->ticket), thread))
                fb_wait(&team->posted, &team->lock);
            fb_unlock(&team->lock);
            idle_since = fb_nanoseconds();
        }
    }
    return 0;
}

/* Reserves a free team and starts helpers until it has n_threads - 1. Returns NULL if all teams are in use. */
static fb_team_t *fb_borrow_team(int n_threads) {
    for (fb_team_t *team = fb_teams; team < fb_teams + FB_TEAMS; team++) {
        if (fb_load(&team->is_borrowed) || !fb_swap_if(&team->is_borrowed, 0, 1))
            continue;
        if (!team->is_ready) {
            fb_init_lock(&team->lock);
            fb_init_signal(&team->posted);
            fb_init_signal(&team->finished);
            team->is_ready = 1;
        }
        while (team->n_helpers + 1 < n_threads && fb_start_thread(fb_help, team)) /* a failure just leaves fewer */
            team->n_helpers++;
        return team;
    }
    return NULL;
}

/* Waits until all tasks have finished, and records a stall. `started` is the time at which they were posted. */
static void fb_wait_for_helpers(fb_team_t *team, int64_t started) {
    int64_t waiting_since = fb_nanoseconds();
    for (unsigned turn = 1; fb_load(&team->unfinished); turn++) {
        fb_pause();
        if (turn % 64 || fb_nanoseconds() - waiting_since < FB_WAIT_NANOSECONDS)
            continue;
        /* Sleeping frees this core for a helper that has been descheduled. */
        fb_lock(&team->lock);
        fb_store(&team->is_caller_sleeping, 1);
        while (fb_load(&team->unfinished))
            fb_wait(&team->finished, &team->lock);
        fb_store(&team->is_caller_sleeping, 0);
        fb_unlock(&team->lock);
        int64_t now = fb_nanoseconds(), alone = FB_ALONE_FACTOR * (now - waiting_since);
        if (now - waiting_since > FB_STALL_NANOSECONDS + (waiting_since - started))
            team->alone_until = now + (alone < FB_MAX_ALONE_NANOSECONDS ? alone : FB_MAX_ALONE_NANOSECONDS);
    }
}

/* Calls task(job, index, thread) once for each index below `count`, and returns when all calls have finished. `thread`
 * is below `n_threads`, and no two calls that run at the same time share it. */
static void fb_run(fb_task_t task, void *job, ptrdiff_t count, int n_threads) {
    n_threads = n_threads < FB_MAX_THREADS ? n_threads : FB_MAX_THREADS;
    fb_team_t *team = n_threads > 1 && count > 1 ? fb_borrow_team(n_threads) : NULL;
    int64_t started = team ? fb_nanoseconds() : 0;
    if (!team || started < team->alone_until) {
        for (ptrdiff_t index = 0; index < count; index++)
            task(job, index, 0);
    } else {
        team->task = task, team->job = job, team->count = count;
        fb_store(&team->unfinished, count);
        fb_store(&team->ticket, (int64_t)n_threads << FB_COUNT_BITS | count);
        if (fb_load(&team->has_sleepers)) {
            fb_lock(&team->lock);
            fb_store(&team->has_sleepers, 0);
            fb_unlock(&team->lock);
            fb_wake_all(&team->posted);
        }
        fb_work(team, 0);
        if (fb_load(&team->unfinished))
            fb_wait_for_helpers(team, started);
    }
    if (team)
        fb_store(&team->is_borrowed, 0);
}

/* The fork handler. A child process inherits no helper threads, so its teams must start anew. */
static void fb_forget_teams(void) { memset(fb_teams, 0, sizeof fb_teams); }

static inline void fb_survive_forks(void) {
#ifndef _WIN32
    pthread_atfork(NULL, NULL, fb_forget_teams);
#endif
}

#endif
