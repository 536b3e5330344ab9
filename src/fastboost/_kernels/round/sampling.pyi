from collections.abc import Mapping

from numpy import ndarray

def draw(key: int, index: int) -> int: ...
def uniforms(key: int, indices: ndarray) -> ndarray: ...
def reweigh(
    gradients: ndarray,
    hessians: ndarray | None,
    weights: ndarray | None,
    rule: Mapping[str, object],
    key: int,
    layout: object,
    out: ndarray,
    n_threads: int,
) -> None: ...
def shuffle(key: int, numbers: ndarray, sizes: ndarray) -> ndarray: ...
