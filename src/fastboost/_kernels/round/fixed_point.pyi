from numpy import ndarray

def peak(values: ndarray | None, weights: ndarray | None, n_rows: int, repeats: bool, n_threads: int) -> float: ...
def total(
    values: ndarray | None,
    weights: ndarray | None,
    n_rows: int,
    scale: float,
    repeats: bool,
    absolute: bool,
    n_threads: int,
) -> int: ...
def pack(
    gradients: ndarray,
    hessians: ndarray | None,
    weights: ndarray | None,
    copies: ndarray | None,
    g_scale: float,
    h_scale: float,
    repeats: bool,
    floor: float,
    wide: bool,
    words: ndarray,
    n_threads: int,
) -> ndarray: ...
def group_sums(
    gradients: ndarray,
    hessians: ndarray | None,
    weights: ndarray | None,
    g_scale: float,
    h_scale: float,
    repeats: bool,
    groups: ndarray,
    n_groups: int,
    n_threads: int,
) -> ndarray: ...
