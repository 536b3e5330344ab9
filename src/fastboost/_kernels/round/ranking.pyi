from numpy import ndarray

def sort_queries(order: ndarray, starts: ndarray, raw: ndarray, n_threads: int) -> None: ...
def fill_pair_gradients(
    order: ndarray,
    starts: ndarray,
    gains: ndarray,
    raw: ndarray,
    inverse_dcgs: ndarray,
    discounts: ndarray,
    depth: int,
    gradients: ndarray,
    hessians: ndarray,
    n_threads: int,
) -> None: ...
def dcg(order: ndarray, starts: ndarray, raw: ndarray, gains: ndarray, discounts: ndarray) -> ndarray: ...
def pair_losses(order: ndarray, starts: ndarray, gains: ndarray, raw: ndarray, n_threads: int) -> ndarray: ...
