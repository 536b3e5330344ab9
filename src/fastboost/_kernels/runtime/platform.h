/* What differs between compilers, CPUs and operating systems. */
#pragma once

#include <stdint.h>
#if defined(_MSC_VER)
#include <intrin.h>
#endif

/* Functions, because a macro evaluates an argument twice, and the clock or another thread may change it in between. */
static inline int64_t fb_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t fb_max(int64_t a, int64_t b) { return a > b ? a : b; }

#if defined(__GNUC__)
#define fb_prefetch(address) __builtin_prefetch((address), 0, 2)
#define fb_trailing_zeros __builtin_ctzll
#else
#if defined(_M_X64)
#define fb_prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#else
#define fb_prefetch __prefetch
#endif
static inline int fb_trailing_zeros(uint64_t bits) {
    unsigned long count;
    _BitScanForward64(&count, bits);
    return (int)count;
}
#endif

/* Returns 0 for the baseline, 1 for AVX2, 2 for AVX-512. The builtin also checks that the operating system saves the
 * wide registers. */
static inline int fb_cpu_level(void) {
#if defined(__GNUC__) && defined(__x86_64__)
    if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")))
        return 0;
    return 1 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"));
#elif defined(_MSC_VER) && defined(_M_X64)
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    unsigned long long saved = basic[2] >> 27 & 1 ? _xgetbv(0) : 0;
    const unsigned avx2 = 1u << 3 | 1u << 5 | 1u << 8, avx512 = 1u << 16 | 1u << 17 | 1u << 28 | 3u << 30;
    if ((saved & 0x06) != 0x06 || (extended[1] & avx2) != avx2)
        return 0;
    return 1 + ((saved & 0xE0) == 0xE0 && (extended[1] & avx512) == avx512);
#else
    return 0;
#endif
}

/* Atomic 64-bit integers, on which every operation is sequentially consistent, and thread-local storage. These go by
 * the compiler and not by the system: MinGW is GCC, and ignores __declspec(thread). */
#if defined(__GNUC__)
#define FB_THREAD_LOCAL _Thread_local
#define fb_load(address) __atomic_load_n(address, __ATOMIC_SEQ_CST)
#define fb_store(address, value) __atomic_store_n(address, value, __ATOMIC_SEQ_CST)
#define fb_add(address, value) __atomic_add_fetch(address, value, __ATOMIC_SEQ_CST)
#define fb_swap_if __sync_bool_compare_and_swap
#else
#define FB_THREAD_LOCAL __declspec(thread)
/* Every write is a full barrier, so a load need only acquire. It must not write: idle threads spin on it. */
#define fb_load ReadAcquire64
#define fb_store InterlockedExchange64
#define fb_add(address, value) (InterlockedExchangeAdd64(address, value) + (value))
#define fb_swap_if(address, expected, value) (InterlockedCompareExchange64(address, value, expected) == (expected))
#endif

/* Threads, locks and the clock. */
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <process.h>
#include <windows.h>
#define FB_EXPORT __declspec(dllexport)
typedef SRWLOCK fb_lock_t;
typedef CONDITION_VARIABLE fb_signal_t;
#define fb_init_lock InitializeSRWLock
#define fb_destroy_lock(lock) ((void)(lock))
#define fb_lock AcquireSRWLockExclusive
#define fb_unlock ReleaseSRWLockExclusive
#define fb_init_signal InitializeConditionVariable
#define fb_wait(signal, lock, milliseconds) (!SleepConditionVariableSRW(signal, lock, milliseconds, 0))
#define fb_wake WakeConditionVariable
#define fb_pause YieldProcessor
#define fb_yield SwitchToThread
#define FB_THREAD_RESULT unsigned __stdcall

static inline int fb_start_thread(unsigned(__stdcall *run)(void *), void *argument) {
    uintptr_t thread = _beginthreadex(NULL, 1 << 21, run, argument, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread)
        CloseHandle((HANDLE)thread);
    return thread != 0;
}

static inline int64_t fb_nanoseconds(void) {
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (int64_t)(1e9 * count.QuadPart / frequency.QuadPart);
}
#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>
#define FB_EXPORT __attribute__((visibility("default")))
typedef pthread_mutex_t fb_lock_t;
typedef pthread_cond_t fb_signal_t;
#define fb_init_lock(lock) pthread_mutex_init(lock, NULL)
#define fb_destroy_lock pthread_mutex_destroy
#define fb_unlock pthread_mutex_unlock
#define fb_init_signal(signal) pthread_cond_init(signal, NULL)
#define fb_wake pthread_cond_signal
#define fb_yield sched_yield
#define FB_THREAD_RESULT void *
#if defined(__x86_64__)
#define fb_pause __builtin_ia32_pause
#elif defined(__aarch64__)
#define fb_pause() __asm__ volatile("yield")
#else
#define fb_pause() ((void)0)
#endif

/* Locks are held for microseconds, so spinning briefly usually avoids going to sleep. */
static inline void fb_lock(fb_lock_t *lock) {
    for (int attempt = 0; attempt < 200; attempt++) {
        if (pthread_mutex_trylock(lock) == 0)
            return;
        fb_pause();
    }
    pthread_mutex_lock(lock);
}

/* Releases `lock` until `signal` is woken, or for `milliseconds`. Returns whether the time ran out. */
static inline int fb_wait(fb_signal_t *signal, fb_lock_t *lock, int milliseconds) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    int64_t nanoseconds = until.tv_nsec + milliseconds * INT64_C(1000000);
    until.tv_sec += nanoseconds / 1000000000, until.tv_nsec = nanoseconds % 1000000000;
    return pthread_cond_timedwait(signal, lock, &until) != 0;
}

/* Starts a detached thread, and returns whether that succeeded. The thread blocks all signals, and gets a 2 MB stack
 * because the kernels keep buffers there and some platforms' default is small. */
static inline int fb_start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all, before;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 21);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !error;
}

static inline int64_t fb_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}
#endif
