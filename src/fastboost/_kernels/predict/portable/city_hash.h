/* CatBoost's hash of a category: the low 32 bits of the first version of CityHash64 (Pike and Alakuijala, 2011). */
#define CITY_0 UINT64_C(0xc3a5c85c97cb3127)
#define CITY_1 UINT64_C(0xb492b66fbe98f273)
#define CITY_2 UINT64_C(0x9ae16a3b2f90404f)
#define CITY_3 UINT64_C(0xc949d7c7509e6557)

typedef struct { uint64_t low, high; } CityPair;

/* Reads `width` bytes as a little-endian integer. */
static uint64_t city_word(const unsigned char *bytes, int width) {
    uint64_t word = 0;
    while (width--) word = word << 8 | bytes[width];
    return word;
}

static uint64_t city_turn(uint64_t x, size_t bits) { return x >> bits | x << (64 - bits); }

static uint64_t city_fold(uint64_t x) { return x ^ x >> 47; }

static uint64_t city_join(uint64_t low, uint64_t high) {
    const uint64_t odd = UINT64_C(0x9ddfea08eb382d69);
    return city_fold((high ^ city_fold((low ^ high) * odd)) * odd) * odd;
}

/* Mixes 32 bytes into two seeds. */
static CityPair city_block(const unsigned char *bytes, uint64_t a, uint64_t b) {
    uint64_t last = city_word(bytes + 24, 8), first = a + city_word(bytes, 8);
    uint64_t sum = first + city_word(bytes + 8, 8) + city_word(bytes + 16, 8);
    CityPair mixed;
    mixed.low = sum + last;
    mixed.high = city_turn(b + first + last, 21) + city_turn(sum, 44) + first;
    return mixed;
}

/* Mixes one half of a text of 33 to 64 bytes. */
static CityPair city_half(uint64_t seed, const unsigned char *bytes, uint64_t last) {
    uint64_t some = seed + city_word(bytes, 8), all = some + city_word(bytes + 8, 8);
    CityPair mixed;
    mixed.low = all + last;
    mixed.high = city_turn(seed + last, 52) + city_turn(all, 31) + city_turn(seed, 37) + city_turn(some, 7);
    return mixed;
}

/* Hashes a text of more than 64 bytes. */
static uint64_t city_long(const unsigned char *s, size_t n) {
    uint64_t x = city_word(s, 8), y = city_word(s + n - 16, 8) ^ CITY_1, z = city_word(s + n - 56, 8) ^ CITY_0;
    CityPair v = city_block(s + n - 64, n, y), w = city_block(s + n - 32, n * CITY_1, CITY_0);
    size_t blocks;
    z += city_fold(v.high) * CITY_1;
    x = city_turn(z + x, 39) * CITY_1;
    y = city_turn(y, 33) * CITY_1;
    for (blocks = (n - 1) / 64; blocks; blocks--, s += 64) {
        uint64_t next = city_turn(x + y + v.low + city_word(s + 16, 8), 37) * CITY_1 ^ w.high;
        y = city_turn(y + v.high + city_word(s + 48, 8), 42) * CITY_1 ^ v.low;
        x = city_turn(z ^ w.low, 33);
        z = next;
        v = city_block(s, v.high * CITY_1, z + w.low);
        w = city_block(s + 32, x + w.high, y);
    }
    return city_join(city_join(v.low, w.low) + city_fold(y) * CITY_1 + z, city_join(v.high, w.high) + x);
}

static uint64_t city_hash(const unsigned char *s, size_t n) {
    if (n > 64) return city_long(s, n);
    if (n > 32) {
        CityPair v = city_half(city_word(s, 8) + (n + city_word(s + n - 16, 8)) * CITY_0, s + 8, city_word(s + 24, 8));
        CityPair w = city_half(city_word(s + 16, 8) + city_word(s + n - 32, 8), s + n - 24, city_word(s + n - 8, 8));
        return city_fold(city_fold((v.low + w.high) * CITY_2 + (w.low + v.high) * CITY_0) * CITY_0 + v.high) * CITY_2;
    }
    if (n > 16) {
        uint64_t a = city_word(s, 8) * CITY_1, b = city_word(s + 8, 8), c = city_word(s + n - 8, 8) * CITY_2;
        return city_join(city_turn(a - b, 43) + city_turn(c, 30) + city_word(s + n - 16, 8) * CITY_0,
                         a + city_turn(b ^ CITY_3, 20) - c + n);
    }
    if (n > 8) return city_join(city_word(s, 8), city_turn(city_word(s + n - 8, 8) + n, n)) ^ city_word(s + n - 8, 8);
    if (n > 3) return city_join(n + (city_word(s, 4) << 3), city_word(s + n - 4, 4));
    if (n > 0) return city_fold((s[0] + s[n / 2] * 256u) * CITY_2 ^ (n + s[n - 1] * 4u) * CITY_3) * CITY_2;
    return CITY_2;
}

static int32_t category_hash(const char *text, size_t length) {
    int64_t low = (int64_t)(city_hash((const unsigned char *)text, length) & 0xffffffff);
    return (int32_t)(low > INT32_MAX ? low - (INT64_C(1) << 32) : low);
}
