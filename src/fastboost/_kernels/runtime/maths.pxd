"""Scalar maths functions that compilers can vectorise, and that give the same bits on every CPU."""
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy


cdef inline int64_t bits_of(double x) noexcept nogil:
    # Reinterprets a double as an int64. `from_bits` is the inverse.
    cdef int64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline double from_bits(int64_t bits) noexcept nogil:
    cdef double x
    memcpy(&x, &bits, 8)
    return x


cdef inline double clip(double x, double low, double high) noexcept nogil:
    x = low if x < low else x
    return high if x > high else x


cdef inline double plus(double total, double value, bint in_float32) noexcept nogil:
    # Two float32 values add up in float64 so exactly that rounding the sum gives the bits of a float32 addition.
    return <float>(total + value) if in_float32 else total + value


cdef inline double rounder() noexcept nogil:
    # Returns 1.5 * 2^52. Adding it to x, |x| < 2^51, rounds x to an integer, which the sum holds in its low bits.
    return 6755399441055744.0


cdef inline int64_t nearest(double x) noexcept nogil:
    # Rounds x, |x| < 2^62, to the nearest int64. It converts two 32-bit halves, because only AVX-512 has a vector
    # instruction for the direct conversion.
    cdef double high = x * (1.0 / 4294967296.0) + rounder()
    cdef double low = x - (high - rounder()) * 4294967296.0 + rounder()
    return <int64_t>(<uint64_t>bits_of(high) << 32) + (bits_of(low) - bits_of(rounder()))


ctypedef struct Reduced:  # e^x = e^rest * power
    double rest
    double power


cdef inline Reduced reduce_exponent(double x) noexcept nogil:
    # Writes x as k ln 2 + rest, with |rest| <= ln 2 / 2. Saturates outside [-700, 700].
    x = clip(x, -700, 700)
    cdef double shifted = x * 1.4426950408889634 + rounder()
    cdef double k = shifted - rounder()
    return Reduced(x - k * 0.6931471803691238 - k * 1.9082149292705877e-10,
                   from_bits(<int64_t>((<uint64_t>bits_of(shifted) + 1023) << 52)))


cdef inline double exp_near_zero(double r) noexcept nogil:
    # Taylor's series, for the rest of `reduce_exponent`.
    cdef double r2 = r * r, r4 = r2 * r2
    cdef double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120))
    cdef double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880))
    cdef double high = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600)
    return 1 + (r + r2 * (low + r4 * (middle + r4 * high)))


cdef inline double exp(double x) noexcept nogil:
    # Good to 2 ulp.
    cdef Reduced reduced = reduce_exponent(x)
    return exp_near_zero(reduced.rest) * reduced.power


cdef inline void exp_in_place(double* values, double* scratch, Py_ssize_t count) noexcept nogil:
    # Gives the bits of `exp`. In one loop its chain of dependent steps is too long for a CPU to overlap the iterations.
    cdef Py_ssize_t i
    cdef Reduced reduced
    for i in range(count):
        reduced = reduce_exponent(values[i])
        values[i], scratch[i] = reduced.rest, reduced.power
    for i in range(count):
        values[i] = exp_near_zero(values[i]) * scratch[i]


cdef inline double log(double x) noexcept nogil:
    # The natural logarithm of a finite x, which is first raised to at least 1e-300.
    # With x = 2^k m and m near 1, it sums the series of ln m = 2 atanh((m - 1) / (m + 1)).
    x = 1e-300 if x < 1e-300 else x
    cdef uint64_t biased = <uint64_t>(bits_of(x) - bits_of(0.7071067811865476) + bits_of(1.0)) >> 52
    cdef double m = from_bits(bits_of(x) - <int64_t>((biased - 1023) << 52))
    cdef double k = from_bits(bits_of(rounder()) + <int64_t>biased) - rounder() - 1023
    cdef double s = (m - 1) / (m + 1)
    cdef double z = s * s, z2 = z * z, z4 = z2 * z2
    cdef double low = (1.0 / 3 + z * (1.0 / 5)) + z2 * (1.0 / 7 + z * (1.0 / 9))
    cdef double high = (1.0 / 11 + z * (1.0 / 13)) + z2 * (1.0 / 15 + z * (1.0 / 17)) + z4 * (1.0 / 19)
    return k * 0.6931471805599453 + 2 * (s + s * z * (low + z4 * high))


cdef inline double softplus(double x) noexcept nogil:
    # ln(1 + e^x), without overflow. The last term corrects for the rounding error of 1 + small.
    cdef double small = exp(-fabs(x))
    return (x if x > 0 else 0) + (log(1 + small) + (small - ((1 + small) - 1)))


cdef inline uint64_t mix(uint64_t key, uint64_t index) noexcept nogil:
    # Returns random number `index` of the SplitMix64 stream seeded with `key`. It also serves as a hash of the pair.
    cdef uint64_t z = key + (index + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline double uniform(uint64_t key, uint64_t index) noexcept nogil:
    # Returns random number `index` of the stream seeded with `key`, uniform in [0, 1).
    return from_bits(bits_of(1.0) | <int64_t>(mix(key, index) >> 12)) - 1


cdef inline double between(double low, double high) noexcept nogil:
    # Returns a split threshold t with low <= t < high: the midpoint if possible. If `high` is +inf or `low` is -inf,
    # only that infinity falls on its side of t.
    if high == INFINITY:
        return DBL_MAX
    cdef double middle = low / 2 + high / 2
    return middle if low <= middle < high else low


cdef inline Py_ssize_t edges_below(const double* edges, Py_ssize_t count, double x) noexcept nogil:
    # Returns how many of `count` ascending bin `edges`, not counting the last, are below `x`. It has no branch.
    cdef Py_ssize_t half, place = 0
    while count > 1:
        half = count // 2
        place += half * (edges[place + half - 1] < x)
        count -= half
    return place
