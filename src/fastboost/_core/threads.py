"""How many threads to use."""

from numbers import Integral

from fastboost._kernels.runtime import cpu


def count_threads(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a thread count. None and -1 are every core that the process may use, -2 all but one."""
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    if n_jobs == 1 or not cpu.HAS_OPENMP:
        return 1
    from joblib import cpu_count  # slow to import; it knows about affinity and container quotas

    cores = cpu_count()
    if n_jobs is None:
        return min(cores, cpu.max_threads())
    if n_jobs < 0:
        return max(1, min(cores, cpu.max_threads()) + 1 + int(n_jobs))
    return min(int(n_jobs), max(16, 2 * cores))  # OpenMP ends the process if it cannot start a thread
