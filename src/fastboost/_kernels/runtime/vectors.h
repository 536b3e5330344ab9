/* The few loops that compilers don't vectorise well, each with a portable twin. */
#ifndef FASTBOOST_VECTORS_H
#define FASTBOOST_VECTORS_H

#include <stddef.h>
#include <stdint.h>
#if defined(__AVX2__)
#include <immintrin.h>
#endif

/* sums[i] = values[0] + ... + values[i]. They may be one array. */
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
#elif defined(__AVX2__)
    __m256i before = _mm256_setzero_si256();
    for (; i + 4 <= count; i += 4) {
        __m256i x = _mm256_loadu_si256((const __m256i *)(values + i));
        x = _mm256_add_epi64(x, _mm256_slli_si256(x, 8));
        x = _mm256_add_epi64(x, _mm256_blend_epi32(_mm256_permute4x64_epi64(x, 0x55), _mm256_setzero_si256(), 0x0F));
        _mm256_storeu_si256((__m256i *)(sums + i), _mm256_add_epi64(x, before));
        before = _mm256_add_epi64(before, _mm256_permute4x64_epi64(x, 0xFF));
    }
#endif
    for (int64_t total = i ? sums[i - 1] : 0; i < count; i++)
        sums[i] = total += values[i];
}

/* Writes rows[order[k]], for k from 0 to 7, to both places, which do not overlap. */
static inline void fb_deal_eight(const uint32_t *rows, const uint8_t *order, uint32_t *front, uint32_t *back) {
#if defined(__AVX2__)
    __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)order));
    __m256i dealt = _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)rows), lanes);
    _mm256_storeu_si256((__m256i *)front, dealt);
    _mm256_storeu_si256((__m256i *)back, dealt);
#else
    for (int k = 0; k < 8; k++)
        front[k] = back[k] = rows[order[k]];
#endif
}

#endif
