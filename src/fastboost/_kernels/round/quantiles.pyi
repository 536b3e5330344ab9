from numpy import ndarray

def group_quantiles(
    values: ndarray, weights: ndarray | None, groups: ndarray, goals: ndarray, n_threads: int
) -> ndarray: ...
