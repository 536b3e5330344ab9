/* Matrix products that give the same bits at any vector width: vectors run across the columns of the result, so each
 * item adds its terms one at a time, in ascending order. */
#pragma once

#include <stddef.h>

#if !defined(__GNUC__)
#define FB_VECTOR /* without vector types, a "vector" is one number */
#elif defined(__AVX512F__)
#define FB_VECTOR __attribute__((vector_size(64), aligned(4), may_alias))
#elif defined(__AVX2__)
#define FB_VECTOR __attribute__((vector_size(32), aligned(4), may_alias))
#else
#define FB_VECTOR __attribute__((vector_size(16), aligned(4), may_alias))
#endif

/* Adds to a tile of ROWS rows and SPAN items of the type `item`, which stays in registers, and moves `column` on. */
#define FB_ADD_TILES(real, item, ROWS, SPAN)                                                                           \
    for (const ptrdiff_t lanes = sizeof(item) / sizeof(real); column + SPAN * lanes <= width; column += SPAN * lanes) {\
        item sums[ROWS][SPAN], factor;                                                                                 \
        for (int r = 0; r < ROWS; r++)                                                                                 \
            for (int c = 0; c < SPAN; c++)                                                                             \
                sums[r][c] = *(const item *)(out + (row + r) * out_step + column + c * lanes);                         \
        for (ptrdiff_t k = 0; k < depth; k++)                                                                          \
            for (int c = 0; c < SPAN; c++) {                                                                           \
                factor = *(const item *)(right + k * right_step + column + c * lanes);                                 \
                for (int r = 0; r < ROWS; r++)                                                                         \
                    sums[r][c] += left[(row + r) * left_step + k * depth_step] * factor;                               \
            }                                                                                                          \
        for (int r = 0; r < ROWS; r++)                                                                                 \
            for (int c = 0; c < SPAN; c++)                                                                             \
                *(item *)(out + (row + r) * out_step + column + c * lanes) = sums[r][c];                               \
    }

/* Defines a function for out += left @ right, where `out` is (n_rows, width) and `right` is (depth, width). Their rows
 * lie `out_step` and `right_step` items apart. left[r, k] is at r * left_step + k * depth_step, so it may be a
 * transpose. */
#define FB_DEFINE_PRODUCT(name, real)                                                                                  \
    static void name(real *out, ptrdiff_t out_step, const real *left, ptrdiff_t left_step, ptrdiff_t depth_step,       \
                     const real *right, ptrdiff_t right_step, ptrdiff_t n_rows, ptrdiff_t depth, ptrdiff_t width) {    \
        typedef real vector FB_VECTOR;                                                                                 \
        ptrdiff_t row = 0, column;                                                                                     \
        for (; row + 4 <= n_rows; row += 4) {                                                                          \
            column = 0;                                                                                                \
            FB_ADD_TILES(real, vector, 4, 2)                                                                           \
            FB_ADD_TILES(real, vector, 4, 1)                                                                           \
            FB_ADD_TILES(real, real, 4, 1)                                                                             \
        }                                                                                                              \
        for (; row < n_rows; row++) {                                                                                  \
            column = 0;                                                                                                \
            FB_ADD_TILES(real, vector, 1, 8)                                                                           \
            FB_ADD_TILES(real, vector, 1, 2)                                                                           \
            FB_ADD_TILES(real, real, 1, 1)                                                                             \
        }                                                                                                              \
    }

FB_DEFINE_PRODUCT(fb_add_product, double)
FB_DEFINE_PRODUCT(fb_add_short_product, float)
