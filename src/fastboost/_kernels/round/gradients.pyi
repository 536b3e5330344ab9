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

def fill_gradients(
    formula: Formula,
    parameter: float,
    y: ndarray,
    raw: ndarray,
    gradients: ndarray,
    hessians: ndarray | None,
    n_threads: int,
) -> None: ...
def losses(formula: Formula, parameter: float, y: ndarray, raw: ndarray) -> ndarray: ...
def softmax(raw: ndarray, out: ndarray, n_threads: int) -> None: ...
def fill_softmax_gradients(
    y: ndarray, raw: ndarray, damping: float, gradients: ndarray, hessians: ndarray, n_threads: int
) -> None: ...
def logistic(raw: ndarray) -> ndarray: ...
def exps(values: ndarray) -> ndarray: ...
def logs(values: ndarray) -> ndarray: ...
def add_leaf_values(nodes: ndarray, leaf_of_row: ndarray, raw: ndarray, n_threads: int) -> None: ...
