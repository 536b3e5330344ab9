from numpy import ndarray

def peak(values: ndarray | None, weights: ndarray | None, n_rows: int, repeats: bool, n_threads: int) -> float: ...
def total(
    values: ndarray | None, weights: ndarray | None, n_rows: int, scale: float, repeats: bool, n_threads: int
) -> int: ...
def totals(
    values: ndarray, weights: ndarray | None, repeats: bool, spare_bits: int, tiny: float, n_threads: int
) -> ndarray: ...
def group_sums(
    values: ndarray,
    others: ndarray | None,
    weights: ndarray | None,
    scale: float,
    other_scale: float,
    repeats: bool,
    groups: ndarray,
    n_groups: int,
    n_threads: int,
) -> ndarray: ...
def clipped_errors(residuals: ndarray, steps: ndarray, groups: ndarray, limit: float) -> ndarray: ...
