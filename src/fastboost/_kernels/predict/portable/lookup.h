/* Returns the index of a row's combination of categories among the ascending `keys`, or n_keys if it is absent. The key
 * is the codes in `columns` read as a mixed-radix number, with radix - 1 for a missing value. */
static size_t lookup_place(const double *row, const int64_t *columns, const int64_t *radices, size_t n_columns,
                           const int64_t *keys, size_t n_keys) {
    int64_t key = 0;
    size_t i, place = 0, count = n_keys;
    for (i = 0; i < n_columns; i++) {
        double code = row[columns[i]];
        key = key * radices[i] + (code == code ? (int64_t)code : radices[i] - 1);
    }
    for (; count > 1; count -= count / 2) place += keys[place + count / 2] <= key ? count / 2 : 0;
    return keys[place] == key ? place : n_keys;
}
