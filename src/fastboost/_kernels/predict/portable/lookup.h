/* Returns the key of a row's combination of categories: the codes in `columns` read as a mixed-radix number, with
 * radix - 1 for a missing value. A numeric column's code is its size. */
static int64_t lookup_key(const double *row, const int64_t *columns, const int64_t *radices, size_t n_columns) {
    int64_t key = 0;
    size_t i;
    for (i = 0; i < n_columns; i++) {
        const double code = row[columns[i]] < 0 ? -row[columns[i]] : row[columns[i]], last = (double)(radices[i] - 1);
        key = key * radices[i] + (int64_t)(code < last ? code : last);
    }
    return key;
}

/* Returns the index of `key` among the ascending `keys`, or n_keys if it is absent. */
static size_t lookup_place(int64_t key, const int64_t *keys, size_t n_keys) {
    size_t place = 0, count = n_keys;
    for (; count > 1; count -= count / 2) place += keys[place + count / 2] <= key ? count / 2 : 0;
    return keys[place] == key ? place : n_keys;
}
