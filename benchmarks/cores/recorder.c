/* Stands in for the thread pool. It runs every task on the calling thread, while the kernels plan for many, and logs
 * when each region and task ends. trace.py compiles it and reads the log. */
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

#include "region.h"

int PyGILState_Check(void);

enum { OPEN, TASK_END, LAST_TASK_END };

typedef struct {
    int64_t time;
    int32_t n_gil_ticks; /* samples since the last event that found the GIL held */
    int16_t kind, n_threads; /* for OPEN: negative if the tasks are coarse jobs */
} event_t;

typedef struct {
    void (*run)(fb_tasks_t);
    int (*available)(int n_threads);
} pool_t;

static event_t *events;
static int64_t n_events, capacity;
static volatile sig_atomic_t n_gil_ticks;
static int n_cores, n_in_jobs = 1;
static pool_t real_pool;
static int n_sharing = 1; /* the threads that the present work could keep busy; see `shared_clock` */
static double shared_time;
static int64_t clock_read_at;

/* A clock for profilers that runs slower in a region, by the number of threads that the region could keep busy. */
double shared_clock(void) {
    int64_t now = fb_nanoseconds();
    shared_time += (now - clock_read_at) * 1e-9 / n_sharing, clock_read_at = now;
    return shared_time;
}

static void note(int kind, int n_threads) {
    shared_clock();
    if (n_events < capacity)
        events[n_events] = (event_t){clock_read_at, n_gil_ticks, kind, n_threads};
    n_events++, n_gil_ticks = 0;
}

static void tick(int signal) { n_gil_ticks += PyGILState_Check(); }

static int available(int n_threads) { return fb_max(1, fb_min(n_threads, n_cores - n_in_jobs + 1)); }

static void run(fb_tasks_t tasks) {
    int is_parallel = tasks.n_threads > 1 && tasks.count > 1, n_outside = n_in_jobs;
    int n_sharing_outside = n_sharing;
    if (is_parallel) {
        note(OPEN, tasks.poll ? -tasks.n_threads : tasks.n_threads);
        n_sharing = fb_min(n_sharing * fb_min(tasks.n_threads, tasks.count), n_cores);
    }
    for (ptrdiff_t index = 0; index < tasks.count; index++) {
        /* How many jobs run beside this one is known only in the replay. So a job plans as it would near its end: if
         * all start at once, the longer ones before it are still running, and otherwise the later ones are. */
        if (tasks.poll)
            n_in_jobs = n_outside + (tasks.count <= n_cores ? index : tasks.count - 1 - index);
        tasks.task(tasks.job, index, 0);
        if (is_parallel)
            note(index + 1 < tasks.count ? TASK_END : LAST_TASK_END, 0);
    }
    n_in_jobs = n_outside;
    n_sharing = n_sharing_outside;
}

static void tick_every(int microseconds) {
    struct sigaction action = {.sa_handler = tick, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

void start_recording(pool_t *pool, event_t *room, int64_t size, int cores, int tick_microseconds) {
    real_pool = *pool, *pool = (pool_t){run, available};
    events = room, capacity = size, n_events = 0, n_cores = cores, clock_read_at = fb_nanoseconds(), shared_time = 0;
    tick_every(tick_microseconds);
    note(OPEN, -1);
}

/* Returns the number of events, which may exceed the room for them. */
int64_t stop_recording(pool_t *pool) {
    note(LAST_TASK_END, 0);
    tick_every(0);
    *pool = real_pool;
    return n_events;
}

/* Returns the nanoseconds that logging one event takes, nearly all of which go to reading the clock. */
double time_event(void) {
    int64_t started = fb_nanoseconds();
    for (int turn = 0; turn < 10000; turn++)
        shared_clock();
    return (fb_nanoseconds() - started) / 10000.0;
}

static void spin(void *nanoseconds, ptrdiff_t index, int seat) {
    for (int64_t end = fb_nanoseconds() + *(int64_t *)nanoseconds; fb_nanoseconds() < end;) {}
}

/* Returns the nanoseconds that the real pool takes for `count` tasks of `length` each on `n_threads`, when the caller
 * has been busy alone for `pause` before. */
int64_t time_region(pool_t *pool, int64_t pause, int64_t length, int count, int n_threads) {
    fb_tasks_t tasks = {spin, &length, count, n_threads, NULL};
    pool->run(tasks);
    spin(&pause, 0, 0);
    int64_t started = fb_nanoseconds();
    pool->run(tasks);
    return fb_nanoseconds() - started;
}
