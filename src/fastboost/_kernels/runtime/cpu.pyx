"""What this CPU and the OpenMP runtime offer."""

cdef extern from "platform.h":
    bint FB_HAS_OPENMP
    int fb_cpu_level()
    int fb_max_threads()
    void fb_release_threads()

HAS_OPENMP = FB_HAS_OPENMP


def highest_level():
    """0 for the baseline, 1 for AVX2, 2 for AVX-512."""
    return fb_cpu_level()


def max_threads():
    """OpenMP's own limit, which OMP_NUM_THREADS and threadpoolctl set."""
    return fb_max_threads()


def release_threads():
    """End the idle threads, which a forked child would wait on for ever."""
    fb_release_threads()
