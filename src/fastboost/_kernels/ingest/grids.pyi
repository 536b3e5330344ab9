from numpy import ndarray

class Grids:
    def __init__(self, edges: ndarray, starts: ndarray, counts: ndarray) -> None: ...
