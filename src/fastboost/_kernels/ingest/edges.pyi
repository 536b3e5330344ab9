from numpy import ndarray

def summarise(
    values: ndarray, weights: ndarray | None, starts: ndarray, total: int, max_bins: int
) -> tuple[ndarray, ndarray, ndarray, ndarray, ndarray]: ...
