from numpy import ndarray

class Walker:
    row_cost: float
    def __init__(
        self,
        nodes: ndarray,
        starts: ndarray,
        outputs: ndarray,
        categories: ndarray,
        vectors: ndarray,
        in_float32: bool,
    ) -> None: ...
    def walk_dense(self, matrix: ndarray, scores: ndarray | None, leaves: ndarray | None, n_threads: int) -> None: ...
    def walk_row(self, row: ndarray, scores: ndarray) -> None: ...
    def walk_sparse(
        self,
        data: ndarray,
        indices: ndarray,
        indptr: ndarray,
        n_features: int,
        absent: float,
        scores: ndarray | None,
        leaves: ndarray | None,
        n_threads: int,
    ) -> None: ...
