/* Hand-written SIMD for the few loops that compilers vectorise badly, each with a portable fallback. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__) && !defined(__ARM_BIG_ENDIAN)
#define FB_NEON
#include <arm_neon.h>
#endif

/* Moves `values` into their prefix sums: sums[i] = values[0] + ... + values[i], plus what sums[i] held if `add`. Leaves
 * `values` all zero. */
static inline void fb_drain_into_sums(int64_t *values, int64_t *sums, ptrdiff_t count, const int add) {
    ptrdiff_t i = 0;
    int64_t total = 0;
#if defined(__AVX512F__)
    const __m512i zero = _mm512_setzero_si512();
    __m512i before = zero;
    for (; i + 8 <= count; i += 8) {
        __m512i x = _mm512_loadu_si512(values + i);
        x = _mm512_add_epi64(x, _mm512_alignr_epi64(x, zero, 7));
        x = _mm512_add_epi64(x, _mm512_alignr_epi64(x, zero, 6));
        x = _mm512_add_epi64(x, _mm512_alignr_epi64(x, zero, 4));
        x = _mm512_add_epi64(x, before);
        _mm512_storeu_si512(sums + i, add ? _mm512_add_epi64(x, _mm512_loadu_si512(sums + i)) : x);
        _mm512_storeu_si512(values + i, zero);
        before = _mm512_permutexvar_epi64(_mm512_set1_epi64(7), x);
    }
    total = _mm_cvtsi128_si64(_mm512_castsi512_si128(before));
#elif defined(__AVX2__)
    /* Each lane adds a window of four values to the sum four places back, so no permutation waits for another step. */
    const __m256i zero = _mm256_setzero_si256();
    __m256i ones = zero, pairs = zero, running = zero;
    for (; i + 4 <= count; i += 4) {
        __m256i *out = (__m256i *)(sums + i), next = _mm256_loadu_si256((const __m256i *)(values + i));
        __m256i one_back = _mm256_alignr_epi8(next, _mm256_permute2x128_si256(ones, next, 0x21), 8);
        __m256i next_pairs = _mm256_add_epi64(next, one_back);
        __m256i fours = _mm256_add_epi64(next_pairs, _mm256_permute2x128_si256(pairs, next_pairs, 0x21));
        ones = next, pairs = next_pairs, running = _mm256_add_epi64(running, fours);
        _mm256_storeu_si256(out, add ? _mm256_add_epi64(running, _mm256_loadu_si256(out)) : running);
        _mm256_storeu_si256((__m256i *)(values + i), zero);
    }
    total = _mm256_extract_epi64(running, 3);
#elif defined(FB_NEON)
    const int64x2_t zero = vdupq_n_s64(0);
    int64x2_t before = zero;
    for (; i + 4 <= count; i += 4) { /* only one addition for each four values depends on earlier ones */
        int64x2_t low = vld1q_s64(values + i), high = vld1q_s64(values + i + 2);
        low = vaddq_s64(low, vextq_s64(zero, low, 1));
        high = vaddq_s64(vaddq_s64(high, vextq_s64(zero, high, 1)), vdupq_laneq_s64(low, 1));
        vst1q_s64(sums + i, vaddq_s64(low, add ? vaddq_s64(before, vld1q_s64(sums + i)) : before));
        vst1q_s64(sums + i + 2, vaddq_s64(high, add ? vaddq_s64(before, vld1q_s64(sums + i + 2)) : before));
        vst1q_s64(values + i, zero), vst1q_s64(values + i + 2, zero);
        before = vaddq_s64(before, vdupq_laneq_s64(high, 1));
    }
    total = vgetq_lane_s64(before, 0);
#endif
    for (; i < count; i++) {
        total += values[i], values[i] = 0;
        sums[i] = total + (add ? sums[i] : 0);
    }
}

/* Returns the largest (g - mean a)^2 - goal a (whole - a) over `count` packed words, each less `withheld`, where g is a
 * word's high half, and a its low half plus `l2`. `count` is at least 8. Returns infinity where the scan itself is
 * about as fast as this bound. See `may_beat` in grow/search/scan.pyx. */
static inline float fb_largest_excess(const int64_t *words, ptrdiff_t count, const int64_t withheld, float l2,
                                      float mean, float whole, float goal) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    const __m256i taken = _mm256_set1_epi64x(withheld);
    __m256 largest = _mm256_set1_ps(-INFINITY);
    for (ptrdiff_t start = 0; start < count; start += 8) {
        const __m256i *eight = (const __m256i *)(words + (start + 8 <= count ? start : count - 8));
        __m256 low = _mm256_castsi256_ps(_mm256_sub_epi64(_mm256_loadu_si256(eight), taken));
        __m256 high = _mm256_castsi256_ps(_mm256_sub_epi64(_mm256_loadu_si256(eight + 1), taken));
        __m256 g = _mm256_cvtepi32_ps(_mm256_castps_si256(_mm256_shuffle_ps(low, high, 0xDD)));
        __m256 h = _mm256_cvtepi32_ps(_mm256_castps_si256(_mm256_shuffle_ps(low, high, 0x88)));
        __m256 a = _mm256_add_ps(h, _mm256_set1_ps(l2)), b = _mm256_sub_ps(_mm256_set1_ps(whole), a);
        __m256 difference = _mm256_sub_ps(g, _mm256_mul_ps(a, _mm256_set1_ps(mean)));
        __m256 needed = _mm256_mul_ps(_mm256_mul_ps(a, _mm256_set1_ps(goal)), b);
        largest = _mm256_max_ps(largest, _mm256_sub_ps(_mm256_mul_ps(difference, difference), needed));
    }
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(largest), _mm256_extractf128_ps(largest, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)));
#else
    return INFINITY;
#endif
}

/* Returns a mask whose bit k says whether values[k] > 0, for eight values. */
static inline unsigned fb_positive_eight(const double *values) {
#if defined(__AVX2__)
    const __m256d zero = _mm256_setzero_pd();
    return _mm256_movemask_pd(_mm256_cmp_pd(_mm256_loadu_pd(values), zero, _CMP_GT_OQ))
           | _mm256_movemask_pd(_mm256_cmp_pd(_mm256_loadu_pd(values + 4), zero, _CMP_GT_OQ)) << 4;
#else
    unsigned mask = 0;
    for (int k = 7; k >= 0; k--)
        mask = 2 * mask + (values[k] > 0);
    return mask;
#endif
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
