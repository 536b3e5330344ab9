"""Links: from raw scores, (outputs, rows), to what users see, with the rows first."""

from collections.abc import Callable

import numpy as np

from fastboost._kernels import gradients


def by_row(raw: np.ndarray) -> np.ndarray:
    """Turn (outputs, rows) into what users see: (rows,) for one output, and else (rows, outputs)."""
    return raw[0] if len(raw) == 1 else np.ascontiguousarray(raw.T)


def _softmax(raw: np.ndarray) -> np.ndarray:
    probabilities = np.empty_like(raw)
    gradients.softmax(raw, probabilities, 1)
    return np.ascontiguousarray(probabilities.T)


def _elementwise(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda raw: by_row(function(raw.ravel()).reshape(raw.shape))


_sigmoid = _elementwise(lambda raw: gradients.logistic(raw)[:, 1].copy())

LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": by_row,
    "sorted": lambda raw: by_row(np.sort(raw, axis=0)),  # quantiles, which must not cross
    "exp": _elementwise(gradients.exps),
    "gaussian": lambda raw: raw[0],  # the mean; the second score is the log of the spread
    "cox": by_row,
    "aft": by_row,
    "sigmoid": _sigmoid,
    "labels": _sigmoid,  # of which a row may have any number
    "logistic": lambda raw: gradients.logistic(raw[0]),  # both classes' probabilities
    "softmax": _softmax,
    # Those of imported models alone.
    "softplus": lambda raw: by_row(np.logaddexp(0, raw)),
    "stacked": lambda raw: by_row(np.cumsum(np.vstack([raw[:1], np.logaddexp(0, raw[1:]) + 1e-6]), axis=0)),
    "square": lambda raw: by_row(raw * np.abs(raw)),
    "step": lambda raw: by_row((raw > 0).astype(np.float64)),
}
