import numpy as np

def sum_by_row(
    places: np.ndarray, starts: np.ndarray, ends: np.ndarray, values: np.ndarray, n_threads: int = 1
) -> np.ndarray: ...
def sum_by_column(
    places: np.ndarray, starts: np.ndarray, ends: np.ndarray, values: np.ndarray, n_columns: int, n_threads: int = 1
) -> np.ndarray: ...
