/* A weighted sum of standardised columns. The scaling is n least values, greatest values, means and factors. */
static float along_direction(const double *row, const int64_t *columns, size_t n, const double *scaling,
                             const double *weights) {
    double sum = 0;
    size_t i;
    for (i = 0; i < n; i++) {
        double x = row[columns[i]];
        volatile double term; /* so that no compiler fuses the product with the sum, which would round otherwise */
        x = x < scaling[i] ? scaling[i] : x;
        x = x > scaling[n + i] ? scaling[n + i] : x;
        x = (x - scaling[2 * n + i]) * scaling[3 * n + i];
        term = weights[i] * (x == x ? x : 0);
        sum += term;
    }
    return (float)sum;
}
