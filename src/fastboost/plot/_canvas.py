"""Colours and helpers that the plots share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastboost._core.extras import need
from fastboost._core.rules import integer
from fastboost.links import Link

if TYPE_CHECKING:
    from matplotlib.axes import Axes
else:
    Axes = Any  # matplotlib is optional, and slow to import.

WARM, COOL, GREY = "#d95f02", "#1f78b4", "#9aa5b1"


def axes_for(ax: Axes | None, width: float = 7, height: float = 4) -> Axes:
    """Return `ax` or, if it is None, the axes of a new figure of `width` by `height` inches."""
    if ax is None:
        ax = need("matplotlib.pyplot", "plot").subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_text(label: object, longest: int = 40) -> str:
    """Return `label` as one line of at most `longest` characters, shortened in the middle, with `$` escaped."""
    text = "".join(character if character.isprintable() else " " for character in str(label))
    if len(text) > longest:
        text = f"{text[: longest * 2 // 3]}…{text[-(longest // 3 - 1) :]}"
    return text.replace("$", r"\$")


def label_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Put `labels` at the y ticks 0, 1, 2 and so on, with the first at the top."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)


def legend_beside(ax: Axes, artists: Sequence[Any], labels: Sequence[str], **style: Any) -> None:
    """Add a legend to the right of `ax`. Its text is set afterwards, as matplotlib drops labels that start with _."""
    legend = ax.legend(artists, ["."] * len(labels), loc="upper left", bbox_to_anchor=(1, 1), frameon=False, **style)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def largest(amounts: np.ndarray, top: int) -> list[int]:
    """Return the indices of the `top` largest `amounts`, largest first."""
    integer(1, 2**31).check("top", top)
    return list(map(int, np.argsort(-amounts, kind="stable")[:top]))


def of_class(classes: np.ndarray | None, output: int | None, link: Link) -> str:
    """Return the end of an axis label, such as " for setosa", that names the class or label of `output`."""
    if link.is_multilabel:
        return f" for label {output}"
    if classes is None or (output is None and len(classes) > 2):  # Ordered classes share one score.
        return ""
    return f" for {as_text(classes[output if len(classes) > 2 else -1])}"


def one_output(array: np.ndarray, n_dimensions: int, output: int | None) -> np.ndarray:
    """Select the output numbered `output` from `array`, and raise `ValueError` if that choice is missing or invalid.

    `array` has `n_dimensions` axes for a model with one output, and an extra last axis for a model with several.
    """
    array = array[..., None] if array.ndim == n_dimensions else array
    if output is None and array.shape[-1] > 1:
        raise ValueError(f"the model has {array.shape[-1]} outputs or classes: choose one with output=, from 0")
    if output and array.shape[-1] == 1:
        raise ValueError("there is one thing to draw, which for two classes is the second's: leave out output=")
    integer(0, array.shape[-1] - 1).check("output", output or 0)
    return array[..., output or 0]
