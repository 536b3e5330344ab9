/* The few loops that compilers don't vectorise well, each with a portable twin. */
#ifndef FASTBOOST_VECTORS_H
#define FASTBOOST_VECTORS_H

#include <stddef.h>
#include <stdint.h>
#if defined(__AVX2__)
#include <immintrin.h>
#endif

/* sums[i] = values[0] + ... + values[i] */
static inline void fb_running_sum(const int64_t *values, int64_t *sums, ptrdiff_t count) {
    ptrdiff_t i = 0;
#if defined(__AVX512F__)
    const __m512i zero = _mm512_setzero_si512();
    __m512i before = zero;
    for (; i + 8 <= count; i += 8) {
        __m512i x = _mm512_loadu_si512(values + i);
        x = _mm512_add_epi64(x, _mm512_alignr_epi64(x, zero, 7));
        x = _mm512_add_epi64(x, _mm512_alignr_epi64(x, zero, 6));
        x = _mm512_add_epi64(x, _mm512_alignr_epi64(x, zero, 4));
        x = _mm512_add_epi64(x, before);
        _mm512_storeu_si512(sums + i, x);
        before = _mm512_permutexvar_epi64(_mm512_set1_epi64(7), x);
    }
#endif
    for (int64_t total = i ? sums[i - 1] : 0; i < count; i++)
        sums[i] = total += values[i];
}

#endif
