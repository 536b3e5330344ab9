/* What differs between compilers, CPUs and builds with or without OpenMP. */
#ifndef FASTBOOST_PLATFORM_H
#define FASTBOOST_PLATFORM_H

#if defined(_MSC_VER)
#include <intrin.h>
#endif

#if defined(__GNUC__)
#define fb_prefetch(address) __builtin_prefetch((address), 0, 2)
#else
#define fb_prefetch(address) ((void)(address))
#endif

/* 0 for the baseline, 1 for AVX2, 2 for AVX-512. The builtin also checks that the system saves the registers. */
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

#ifdef _OPENMP
#include <omp.h>
#define FB_HAS_OPENMP 1
#define fb_max_threads omp_get_max_threads
#define fb_lock_t omp_lock_t
#define fb_init_lock omp_init_lock
#define fb_destroy_lock omp_destroy_lock
#define fb_lock omp_set_lock
#define fb_unlock omp_unset_lock
#else
#define FB_HAS_OPENMP 0
#define fb_max_threads() 1
#define fb_lock_t int
#define fb_init_lock(lock) ((void)(lock))
#define fb_destroy_lock(lock) ((void)(lock))
#define fb_lock(lock) ((void)(lock))
#define fb_unlock(lock) ((void)(lock))
#endif

/* Only libgomp needs its threads ended before a fork; LLVM's runtime sees to that itself. */
static inline void fb_release_threads(void) {
#if defined(_OPENMP) && defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 9
    omp_pause_resource_all(omp_pause_soft);
#endif
}

#endif
