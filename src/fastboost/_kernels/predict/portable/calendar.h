/* Writes the local hour, weekday (Monday is 0), day of the month, month and minute of the day of a Unix time to
 * parts[0..4], and its day of a leap year to parts[5] up to July and to parts[6] from June on, so that each day can have
 * a bin. They are NaN if the time is missing or out of range. The time zone's UTC offset, in seconds, is offsets[i]
 * before the instant changes[i], and offsets[n_changes] after the last change. */
static void calendar_parts(double seconds, const double *changes, size_t n_changes, const double *offsets,
                           double *parts) {
    size_t low = 0, high = n_changes;
    double local, days;
    int64_t day, span, month;
    if (!(fabs(seconds) < 1e14)) {
        parts[0] = parts[1] = parts[2] = parts[3] = parts[4] = parts[5] = parts[6] = NAN;
        return;
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (changes[middle] <= seconds) low = middle + 1;
        else high = middle;
    }
    local = floor(seconds + offsets[low]);
    days = floor(local / 86400);
    parts[0] = floor((local - 86400 * days) / 3600);
    parts[1] = (double)((((int64_t)days + 3) % 7 + 7) % 7);
    /* Days are counted from 1 March 2000, so that a leap day ends its year, its 4-year and its 400-year cycle. */
    day = (((int64_t)days - 11017) % 146097 + 146097) % 146097;
    span = day / 36524;
    day = (day - 36524 * (span < 3 ? span : 3)) % 1461;
    span = day / 365;
    day -= 365 * (span < 3 ? span : 3);
    month = (5 * day + 2) / 153; /* from March on, five months have 153 days */
    parts[2] = (double)(day - (153 * month + 2) / 5 + 1);
    parts[3] = (double)((month + 2) % 12 + 1);
    parts[4] = floor((local - 86400 * days) / 60);
    day = (day + 60) % 366 + 1;
    parts[5] = (double)(day < 183 ? day : 183);
    parts[6] = (double)(day > 182 ? day : 182);
}
