/* The thread pool, on which both kernels and coarse Python jobs run. Only threads.pyx includes this.
 *
 * A team is a caller (member 0) and its helper threads. The caller borrows a team, posts a region of tasks (region.h),
 * and works on them too. A coarse job, such as one learner of a race, posts its kernels' regions to the same team, and
 * the members that have no job of their own join those. So a call never has more threads than it asked for.
 *
 * A member without work spins briefly and then sleeps. Only the members that a region can use are woken, a helper is
 * started when it is first wanted, and it exits after a long sleep. If helpers keep losing their cores to other
 * processes, kernels use fewer of them for a while.
 */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "region.h"

enum {
    FB_TEAMS = 16, /* Any further concurrent callers run their tasks serially. */
    FB_REGIONS = 64, /* A team has this many regions at a time. Any further ones run serially. */
    FB_MAX_THREADS = 1024,
    FB_NO_DEPTH = 0xFFFF, /* deeper than any region, for a member that is to join none */
    FB_SPIN_NANOSECONDS = 150000, /* A member without work spins for this long, and then sleeps. */
    FB_POLL_MILLISECONDS = 50,
    FB_EXIT_MILLISECONDS = 1000,
    FB_STALL_NANOSECONDS = 700000, /* a wait longer than this plus the poster's own work is a stall */
    FB_STALL_SPACING = 10, /* a stall is harmless if the helpers have worked for this multiple of its length */
    FB_REST_GROWTH = 4,
    FB_MAX_REST_NANOSECONDS = 1000000000,
};

enum { FB_ABSENT, FB_ASLEEP, FB_AWAKE };

typedef struct fb_team fb_team_t;

typedef struct {
    fb_team_t *team;
    int64_t state; /* changed only under the team's lock */
    fb_signal_t alarm;
} fb_member_t;

struct fb_team {
    int64_t size; /* the members that the borrower allows */
    int64_t n_regions; /* the most regions that have been in use at once */
    int64_t n_in_jobs; /* members that are running a coarse job, and not waiting for one */
    int64_t no_starts_until; /* The team's lock guards this. */
    char apart[64];
    fb_region_t regions[FB_REGIONS];
    fb_lock_t lock;
    fb_member_t members[FB_MAX_THREADS];
};

typedef struct {
    fb_team_t *team; /* NULL outside a coarse job */
    int member, depth;
} fb_place_t;

static fb_team_t *fb_teams[FB_TEAMS];
static fb_counter_t fb_is_borrowed[FB_TEAMS];
static FB_THREAD_LOCAL fb_place_t fb_place;
/* Kernels use at most `n_threads` until the time `until`. Updates may interleave, which changes only the speed. */
static struct {
    int64_t n_threads, until, length;
} fb_rest;

#ifdef __linux__
static cpu_set_t fb_cores; /* the helpers' CPU affinity; if empty, they inherit that of their creator */
#endif

static inline void fb_allow_core(int core) {
#ifdef __linux__
    CPU_SET(core, &fb_cores);
#endif
}

/* ---- Waking ---- */

static FB_THREAD_RESULT fb_help(void *member);

/* Wakes a member, or starts its thread. If the system refuses a thread, the others do its share. */
static void fb_wake_member(fb_team_t *team, int number) {
    fb_member_t *member = &team->members[number];
    if (fb_load(&member->state) == FB_AWAKE)
        return;
    fb_lock(&team->lock);
    int was_asleep = fb_load(&member->state) == FB_ASLEEP;
    if (!member->team)
        member->team = team, fb_init_signal(&member->alarm);
    if (was_asleep)
        fb_store(&member->state, FB_AWAKE);
    else if (fb_load(&member->state) == FB_ABSENT && fb_nanoseconds() >= team->no_starts_until) {
        if (fb_start_thread(fb_help, member))
            fb_store(&member->state, FB_AWAKE);
        else
            team->no_starts_until = fb_nanoseconds() + FB_MAX_REST_NANOSECONDS;
    }
    fb_unlock(&team->lock);
    if (was_asleep)
        fb_wake(&member->alarm);
}

/* ---- Sharing the machine ---- */

static inline int64_t fb_most_threads(int64_t now) {
    return now < fb_load(&fb_rest.until) ? fb_load(&fb_rest.n_threads) : FB_MAX_THREADS;
}

/* Notes that a member lost its core for `length`. Frequent stalls rest a quarter of the team's threads, each time for
 * longer, and a stall during the rest adds a quarter of the others. */
static void fb_note_stall(fb_team_t *team, int64_t length) {
    int64_t now = fb_nanoseconds(), n_threads = 0;
    for (int member = 0; member < FB_MAX_THREADS; member++)
        n_threads += fb_load(&team->members[member].state) != FB_ABSENT;
    int64_t longer = fb_min(FB_REST_GROWTH * fb_max(fb_load(&fb_rest.length), length), FB_MAX_REST_NANOSECONDS);
    int64_t rest = now - fb_load(&fb_rest.until) > FB_STALL_SPACING * length ? 0 : longer;
    fb_store(&fb_rest.n_threads, fb_min(n_threads, fb_most_threads(now)) * 3 / 4);
    fb_store(&fb_rest.length, rest);
    fb_store(&fb_rest.until, now + rest);
}

/* Lets an idle helper give up a core that it shares now, and not in the middle of a task. A long absence is a stall. */
static void fb_offer_core(fb_team_t *team) {
    int64_t started = fb_nanoseconds();
    fb_yield();
    int64_t absence = fb_nanoseconds() - started;
    if (absence > FB_STALL_NANOSECONDS)
        fb_note_stall(team, absence);
}

/* Returns how many of `n_threads` a kernel should plan for, and at least 1: not those that rest, or that other coarse
 * jobs occupy. The next call may answer otherwise. */
static int fb_pool_available(int n_threads) {
    fb_team_t *team = fb_place.team;
    if (n_threads == 1)
        return 1;
    int64_t n_free = team ? fb_load(&team->size) - fb_load(&team->n_in_jobs) + 1 : n_threads;
    return (int)fb_max(1, fb_min(fb_min(n_threads, n_free), fb_most_threads(fb_nanoseconds())));
}

/* ---- Working and waiting ---- */

/* Runs the tasks of a region from `seat`. A coarse job finds its team in `fb_place`. */
static void fb_work(fb_team_t *team, int member, fb_region_t *region, int depth, int seat) {
    if (!region->tasks.poll) {
        fb_run_from_seat(region, seat);
        return;
    }
    fb_place_t outer = fb_place;
    fb_place = (fb_place_t){team, member, depth + 1};
    fb_add(&team->n_in_jobs, 1);
    fb_run_from_seat(region, seat);
    fb_add(&team->n_in_jobs, -1);
    fb_place = outer;
}

/* Polls for the poster of coarse jobs, if that is due. */
static inline void fb_poll(fb_region_t *awaited) {
    if (awaited && awaited->tasks.poll && fb_nanoseconds() >= awaited->poll_due) {
        awaited->tasks.poll(awaited->tasks.job);
        awaited->poll_due = fb_nanoseconds() + FB_POLL_MILLISECONDS * INT64_C(1000000);
    }
}

/* Returns a region of at least `min_depth` that has a seat for `member`, and writes its seats; or returns NULL. */
static fb_region_t *fb_find_region(fb_team_t *team, int member, int min_depth, int64_t *seats) {
    fb_region_t *end = team->regions + (min_depth == FB_NO_DEPTH ? 0 : fb_load(&team->n_regions));
    for (fb_region_t *region = team->regions; region < end; region++) {
        *seats = fb_load(&region->seats);
        if (fb_seat_for(*seats, member) && fb_depth_of(*seats) >= min_depth && member < fb_load(&team->size))
            return region;
    }
    return NULL;
}

/* Lets `member` work in regions of at least `min_depth`. Returns 1 once `awaited` is finished, unless that is NULL, or
 * 0 once the member has had no work for FB_SPIN_NANOSECONDS. */
static int fb_serve(fb_team_t *team, int member, int min_depth, fb_region_t *awaited) {
    int64_t seats, idle_since = 0;
    for (unsigned turn = 1; !awaited || !fb_is_finished(awaited); turn++) {
        fb_region_t *region = fb_find_region(team, member, min_depth, &seats);
        if (region && fb_swap_if(&region->seats, seats, seats + 1)) {
            int poster = region->poster;
            fb_work(team, member, region, fb_depth_of(seats), fb_seat_for(seats, member));
            fb_add(&region->n_finished.value, 1);
            if (fb_load(&team->members[poster].state) == FB_ASLEEP)
                fb_wake_member(team, poster);
            fb_poll(awaited);
            idle_since = 0;
        } else if (turn % 64)
            fb_pause();
        else if (!idle_since)
            idle_since = fb_nanoseconds();
        else if (fb_nanoseconds() - idle_since > FB_SPIN_NANOSECONDS)
            return 0;
        else if (!awaited)
            fb_offer_core(team);
    }
    return 1;
}

/* Sleeps until there is a reason to call `fb_serve` with the same arguments again, or for a limited time. Returns 0 if
 * a helper that awaits nothing has slept for all of that time, and so must exit. */
static int fb_sleep(fb_team_t *team, int number, int min_depth, fb_region_t *awaited) {
    fb_member_t *member = &team->members[number];
    int64_t seats, stays = 1;
    fb_lock(&team->lock);
    fb_store(&member->state, FB_ASLEEP); /* Store this before looking, so that a later poster sees it. */
    if (!(awaited && fb_is_finished(awaited)) && !fb_find_region(team, number, min_depth, &seats)) {
        int has_timed_out = fb_wait(&member->alarm, &team->lock, awaited ? FB_POLL_MILLISECONDS : FB_EXIT_MILLISECONDS);
        stays = awaited || !has_timed_out || fb_load(&member->state) == FB_AWAKE;
    }
    fb_store(&member->state, stays ? FB_AWAKE : FB_ABSENT);
    fb_unlock(&team->lock);
    return (int)stays;
}

/* The life of a helper thread. */
static FB_THREAD_RESULT fb_help(void *member) {
    fb_team_t *team = ((fb_member_t *)member)->team;
    int number = (int)((fb_member_t *)member - team->members);
#ifdef __linux__
    if (CPU_COUNT(&fb_cores))
        sched_setaffinity(0, sizeof fb_cores, &fb_cores);
#endif
    do
        fb_serve(team, number, 0, NULL);
    while (fb_sleep(team, number, 0, NULL));
    return 0;
}

/* ---- Posting ---- */

static inline void fb_run_serially(fb_tasks_t tasks) {
    for (ptrdiff_t index = 0; index < tasks.count; index++)
        tasks.task(tasks.job, index, 0);
}

/* Reserves a free region of the team. Returns NULL if there is none. */
static fb_region_t *fb_take_region(fb_team_t *team) {
    for (int64_t index = 0, n_used; index < FB_REGIONS; index++) {
        int64_t *is_taken = &team->regions[index].is_taken.value;
        if (fb_load(is_taken) || !fb_swap_if(is_taken, 0, 1))
            continue;
        while ((n_used = fb_load(&team->n_regions)) <= index)
            fb_swap_if(&team->n_regions, n_used, index + 1);
        return &team->regions[index];
    }
    return NULL;
}

/* Waits for the helpers in a kernel's region, which was posted at the time `started`. Sleeping frees this core for a
 * helper that has lost its own. */
static void fb_await_kernel(fb_place_t place, fb_region_t *region, int64_t started) {
    int64_t since = fb_nanoseconds();
    if (fb_serve(place.team, place.member, FB_NO_DEPTH, region))
        return;
    while (!fb_is_finished(region))
        fb_sleep(place.team, place.member, FB_NO_DEPTH, region);
    int64_t waited = fb_nanoseconds() - since;
    if (waited > FB_STALL_NANOSECONDS + (since - started))
        fb_note_stall(place.team, waited);
}

/* Waits for the coarse jobs of a region, and meanwhile helps with the regions that jobs post. */
static void fb_await_jobs(fb_place_t place, fb_region_t *region) {
    region->poll_due = fb_nanoseconds() + FB_POLL_MILLISECONDS * INT64_C(1000000);
    while (!fb_serve(place.team, place.member, place.depth + 1, region)) {
        fb_sleep(place.team, place.member, place.depth + 1, region);
        fb_poll(region);
    }
}

/* Posts `tasks` to a team, works on them, and returns when all have finished. */
static void fb_run_in_team(fb_place_t place, fb_tasks_t tasks) {
    fb_team_t *team = place.team;
    int64_t started = fb_nanoseconds(), size = fb_load(&team->size);
    tasks.n_threads = (int)fb_min(fb_min(tasks.n_threads, tasks.count), size);
    fb_region_t *region = tasks.n_threads > 1 ? fb_take_region(team) : NULL;
    if (!region) {
        fb_run_serially(tasks);
        return;
    }
    fb_open_region(region, tasks, place.depth, place.member);
    int64_t n_wanted = fb_min(size, tasks.n_threads * fb_max(1, fb_load(&team->n_in_jobs))); /* Every job may post. */
    for (int member = 0; member < n_wanted; member++)
        fb_wake_member(team, member);

    int leaves_job = tasks.poll && place.depth; /* the poster's own job pauses while it runs or awaits the new ones */
    if (leaves_job)
        fb_add(&team->n_in_jobs, -1);
    fb_work(team, place.member, region, place.depth, 0);
    if (tasks.poll)
        fb_await_jobs(place, region);
    else
        fb_await_kernel(place, region, started);
    if (leaves_job)
        fb_add(&team->n_in_jobs, 1);
    fb_store(&region->is_taken.value, 0);
}

static fb_team_t *fb_new_team(void) {
    fb_team_t *team = calloc(1, sizeof *team);
    if (team) {
        fb_init_lock(&team->lock);
        fb_init_signal(&team->members[0].alarm);
        team->members[0].team = team, team->members[0].state = FB_AWAKE;
    }
    return team;
}

/* Calls task(job, index, seat) once for each index below `count`, and returns when all calls have finished. `seat` is
 * below `n_threads`, and no two calls that run at the same time share it. */
static void fb_pool_run(fb_tasks_t tasks) {
    if (tasks.n_threads > 1 && tasks.count > 1 && fb_place.team) {
        fb_run_in_team(fb_place, tasks);
        return;
    }
    for (int index = 0; index < FB_TEAMS && tasks.n_threads > 1 && tasks.count > 1; index++) {
        int64_t *is_borrowed = &fb_is_borrowed[index].value;
        if (fb_load(is_borrowed) || !fb_swap_if(is_borrowed, 0, 1))
            continue;
        fb_team_t *team = fb_teams[index] = fb_teams[index] ? fb_teams[index] : fb_new_team();
        if (team && fb_load(&team->size) != fb_min(tasks.n_threads, FB_MAX_THREADS))
            fb_store(&team->size, fb_min(tasks.n_threads, FB_MAX_THREADS));
        if (team)
            fb_run_in_team((fb_place_t){team, 0, 0}, tasks);
        fb_store(is_borrowed, 0);
        if (team)
            return;
    }
    fb_run_serially(tasks);
}

/* The kernels reach the pool through this table. threadpoolctl recognises the library by its name, and the trace of
 * benchmarks/cores/ replaces its entries. */
FB_EXPORT struct {
    void (*run)(fb_tasks_t);
    int (*available)(int n_threads);
} fastboost_pool = {fb_pool_run, fb_pool_available};

/* The fork handler. A child process inherits no helper threads, so its teams must start anew. */
static void fb_forget_teams(void) {
    memset(fb_teams, 0, sizeof fb_teams);
    memset(fb_is_borrowed, 0, sizeof fb_is_borrowed);
}

static inline void fb_survive_forks(void) {
#ifndef _WIN32
    pthread_atfork(NULL, NULL, fb_forget_teams);
#endif
}
