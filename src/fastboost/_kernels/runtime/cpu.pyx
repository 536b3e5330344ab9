"""Detection of the CPU's instruction set."""

cdef extern from "platform.h":
    int fb_cpu_level()


def highest_level():
    """Return the best instruction set that this CPU supports: 0 for the baseline, 1 for AVX2, 2 for AVX-512."""
    return fb_cpu_level()
