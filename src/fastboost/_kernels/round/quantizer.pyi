from typing import Any

class Quantizer:
    def __init__(
        self, n_rows: int, max_nodes: int, negligible: float, always_wide: bool, communicator: Any, n_threads: int
    ) -> None: ...
