/* The formulas of a network's inputs and units. TIMES(a, b) is a product that is not fused with an addition. */

/* Returns an input from a column's value `x`. `rule` is (test, centre, factor, low, high, softness). A test of 0 or more
 * asks whether x is that category, and -2 whether it is missing. With -1 it is a number, and a missing one gives 0. */
static inline double network_input(double x, const double *rule) {
    double z = rule[0] == -1 ? x : rule[0] == -2 ? x != x : x == rule[0];
    z = z == z ? (z - rule[1]) * rule[2] : 0;
    z = z < rule[3] ? rule[3] : z;
    z = z > rule[4] ? rule[4] : z;
    return rule[5] ? z / sqrt(1 + TIMES(rule[5], z * z)) : z;
}

/* A smooth rectifier: x times a gate that rises from 0 to 1. */
static inline double gated(double x) {
    return x * (1 + x / sqrt(1 + TIMES(x, x))) * 0.5;
}

/* Returns cos(2 pi x), to nine digits, as the sine of the distance to the nearest quarter turn. */
static inline double cosine_of_turns(double x) {
    const double rounder = 6755399441055744.0; /* adding it rounds to a whole number, unless sums are wider, as on x87 */
    const double whole = sizeof(double_t) > sizeof(double) ? rint(x) : x + rounder - rounder;
    double angle = 0.25 - fabs(x - whole), square, sum;
    angle = (angle > -0.25 ? angle : -0.25) * 6.283185307179586;
    square = angle * angle;
    sum = TIMES(square, 1.0 / 6227020800) - 1.0 / 39916800;
    sum = TIMES(square, sum) + 1.0 / 362880;
    sum = TIMES(square, sum) - 1.0 / 5040;
    sum = TIMES(square, sum) + 1.0 / 120;
    sum = TIMES(square, sum) - 1.0 / 6;
    return angle * (TIMES(square, sum) + 1);
}
