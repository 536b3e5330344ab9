"""What a model consists of, apart from what it can do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastboost.data.schema import Schema
from fastboost.model.forest import Forest


@dataclass(frozen=True, eq=False)
class Parts:
    """Everything that a model file holds."""

    schema: Schema
    forest: Forest
    link: str
    classes: np.ndarray | None = None
    record: Mapping[str, Any] = field(default_factory=dict)  # how it was made, as plain JSON; prediction never reads it
