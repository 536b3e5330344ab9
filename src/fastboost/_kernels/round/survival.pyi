from numpy import ndarray

def cox(
    raw: ndarray, events: ndarray, weights: ndarray, counts: ndarray, starts: ndarray, firsts: ndarray, wants_loss: bool
) -> tuple[ndarray, float]: ...
def concordant_pairs(
    ranks: ndarray, events: ndarray, weights: ndarray, starts: ndarray, firsts: ndarray, entrants: ndarray
) -> tuple[float, float]: ...
