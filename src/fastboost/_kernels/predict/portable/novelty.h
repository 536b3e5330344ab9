/* Returns the digit that stands for `value` in a key: its size times `scale`, a power of two, up to `highest`. NaN stays
 * NaN. A fraction is first rounded to a float, so that it gets the same digit whether it was stored as one or not. */
static double novelty_digit(double value, double scale, double highest) {
    volatile float rounded = (float)(value == floor(value) ? 0 : value);
    const double digit = fabs(value == floor(value) ? value : rounded) * scale;
    return digit > highest ? highest : digit;
}
