/* Writes linear projections of n columns to `sums`, which is (n_parts, n_rows). Column i of row r is x[columns[i] + r].
 * Each column is clipped and standardised, and a missing value adds 0. `scaling` is (4, n): the columns' lower limits,
 * upper limits, means and scale factors. `weights` is (n_parts, n), and `scratch` has room for n_rows values.
 * TIMES(a, b) is a product that is not fused with an addition. */
static inline void project(const double *x, const int64_t *columns, size_t n, size_t n_rows, const double *scaling,
                           const double *weights, size_t n_parts, double *scratch, double *sums) {
    size_t i, part, row;
    for (i = 0; i < n_parts * n_rows; i++) sums[i] = 0;
    for (i = 0; i < n; i++) {
        const double *column = x + columns[i];
        const double low = scaling[i], high = scaling[n + i], mean = scaling[2 * n + i], factor = scaling[3 * n + i];
        for (row = 0; row < n_rows; row++) {
            double value = column[row] < low ? low : column[row];
            value = ((value > high ? high : value) - mean) * factor;
            scratch[row] = value == value ? value : 0;
        }
        for (part = 0; part < n_parts; part++) {
            const double weight = weights[part * n + i];
            for (row = 0; row < n_rows; row++) sums[part * n_rows + row] += TIMES(weight, scratch[row]);
        }
    }
}
