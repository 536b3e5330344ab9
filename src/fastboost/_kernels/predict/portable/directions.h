/* Returns an oblique feature: the weighted sum of n columns of a row, each clipped and standardised. A missing value
 * adds 0. `scaling` is (4, n): the columns' lower limits, upper limits, means and scale factors. */
static float along_direction(const double *row, const int64_t *columns, size_t n, const double *scaling,
                             const double *weights) {
    double sum = 0;
    size_t i;
    for (i = 0; i < n; i++) {
        double x = row[columns[i]];
        volatile double term; /* stops compilers from using a fused multiply-add, which rounds differently */
        x = x < scaling[i] ? scaling[i] : x;
        x = x > scaling[n + i] ? scaling[n + i] : x;
        x = (x - scaling[2 * n + i]) * scaling[3 * n + i];
        term = weights[i] * (x == x ? x : 0);
        sum += term;
    }
    return (float)sum;
}
