/* The hour, weekday, day and month of an instant, in the zone that has those offsets between those changes. */
static void calendar_parts(double seconds, const double *changes, size_t n_changes, const double *offsets,
                           double *parts) {
    size_t low = 0, high = n_changes;
    double local, days;
    int64_t day, span, month;
    if (!(fabs(seconds) < 1e14)) {
        parts[0] = parts[1] = parts[2] = parts[3] = NAN;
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
    /* Counted from 1 March 2000, a leap day is the last of its year, of its 4 years and of its 400. */
    day = (((int64_t)days - 11017) % 146097 + 146097) % 146097;
    span = day / 36524;
    day = (day - 36524 * (span < 3 ? span : 3)) % 1461;
    span = day / 365;
    day -= 365 * (span < 3 ? span : 3);
    month = (5 * day + 2) / 153; /* from March on, five months have 153 days */
    parts[2] = (double)(day - (153 * month + 2) / 5 + 1);
    parts[3] = (double)((month + 2) % 12 + 1);
}
