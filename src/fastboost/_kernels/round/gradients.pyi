from enum import IntEnum

from numpy import ndarray

class Formula(IntEnum):
    SQUARED = 0
    LOGISTIC = 1
    PINBALL = 2
    HUBER = 3
    POISSON = 4
    GAMMA = 5
    TWEEDIE = 6
    SOFTMAX = 7
    SHARES = 8
    LOG_LOGISTIC = 9
    GAUSSIAN = 10
    ORDINAL = 11
    PERCENTAGE = 12

def fill_gradients(
    formula: int,
    parameter: float,
    y: ndarray,
    raw: ndarray,
    gradients: ndarray,
    hessians: ndarray | None,
    n_threads: int,
) -> None: ...
def losses(formula: int, parameter: float, y: ndarray, raw: ndarray, n_threads: int = 1) -> ndarray: ...
def softmax(raw: ndarray, out: ndarray, n_threads: int) -> None: ...
def softmax_losses(y: ndarray, raw: ndarray, n_threads: int = 1) -> ndarray: ...
def logistic(raw: ndarray) -> ndarray: ...
def exps(values: ndarray) -> ndarray: ...
def logs(values: ndarray) -> ndarray: ...

ALLOWS_NAN: int

def pack_cuts(lows: ndarray, highs: ndarray) -> ndarray: ...
