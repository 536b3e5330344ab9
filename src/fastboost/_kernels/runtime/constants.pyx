"""Exposes the constants of `constants.pxd` to Python, and the best instruction set that this CPU supports."""

cdef extern from "platform.h":
    int fb_cpu_level()

HIGHEST_CPU_LEVEL = fb_cpu_level()  # an index into `_kernels.LEVELS`
