/* Hand-written SIMD for the few loops that compilers vectorise badly, each with a portable fallback. */
#ifndef FASTBOOST_VECTORS_H
#define FASTBOOST_VECTORS_H

#include <stddef.h>
#include <stdint.h>
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__) && !defined(__ARM_BIG_ENDIAN)
#define FB_NEON
#include <arm_neon.h>
#endif

/* Prefix sum: sums[i] = values[0] + ... + values[i]. `values` and `sums` may be the same array. */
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
#elif defined(FB_NEON)
    const int64x2_t zero = vdupq_n_s64(0);
    int64x2_t before = zero;
    for (; i + 4 <= count; i += 4) { /* only one addition for each four values depends on earlier ones */
        int64x2_t low = vld1q_s64(values + i), high = vld1q_s64(values + i + 2);
        low = vaddq_s64(low, vextq_s64(zero, low, 1));
        high = vaddq_s64(vaddq_s64(high, vextq_s64(zero, high, 1)), vdupq_laneq_s64(low, 1));
        vst1q_s64(sums + i, vaddq_s64(low, before));
        vst1q_s64(sums + i + 2, vaddq_s64(high, before));
        before = vaddq_s64(before, vdupq_laneq_s64(high, 1));
    }
#endif
    for (int64_t total = i ? sums[i - 1] : 0; i < count; i++)
        sums[i] = total += values[i];
}

/* Permutes eight rows: front[k] = back[k] = rows[order[k]]. `front` and `back` must not overlap. */
static inline void fb_deal_eight(const uint32_t *rows, const uint8_t *order, uint32_t *front, uint32_t *back) {
#if defined(__AVX2__)
    __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)order));
    __m256i dealt = _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const __m256i *)rows), lanes);
    _mm256_storeu_si256((__m256i *)front, dealt);
    _mm256_storeu_si256((__m256i *)back, dealt);
#elif defined(FB_NEON)
    /* The table lookup permutes bytes, and row k occupies bytes 4k to 4k + 3. */
    const uint8x16x2_t table = {{vld1q_u8((const uint8_t *)rows), vld1q_u8((const uint8_t *)(rows + 4))}};
    const uint16x8_t lanes = vmovl_u8(vld1_u8(order));
    const uint32x4_t halves[2] = {vmovl_u16(vget_low_u16(lanes)), vmovl_high_u16(lanes)};
    for (int half = 0; half < 2; half++) {
        uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100), halves[half], 0x04040404);
        uint32x4_t dealt = vreinterpretq_u32_u8(vqtbl2q_u8(table, vreinterpretq_u8_u32(bytes)));
        vst1q_u32(front + 4 * half, dealt);
        vst1q_u32(back + 4 * half, dealt);
    }
#else
    for (int k = 0; k < 8; k++)
        front[k] = back[k] = rows[order[k]];
#endif
}

#endif
