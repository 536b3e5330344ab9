from numpy import ndarray

def fit_values(
    nodes: ndarray,
    sums: ndarray,
    refitted: ndarray | None,
    g_scale: float,
    h_scale: float,
    gain_unit: float,
    penalty: dict[str, float],
    max_step: float,
    direction: ndarray,
    learning_rate: float,
) -> None: ...
