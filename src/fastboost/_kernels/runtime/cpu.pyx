"""What this CPU offers."""

cdef extern from "platform.h":
    int fb_cpu_level()


def highest_level():
    """Return 0 for the baseline, 1 for AVX2, and 2 for AVX-512."""
    return fb_cpu_level()
