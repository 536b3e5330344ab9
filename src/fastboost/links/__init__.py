"""Link functions: how a model's raw scores become predictions, in NumPy, in the C export and in the ONNX export.

To add a link, subclass `Link`, make its one instance below, and add that to `LINKS`. A loss picks it in `link`.
"""

from fastboost.links.base import Link, by_row
from fastboost.links.imported import SignedSquareLink, SoftplusLink, StackedLink, StepLink
from fastboost.links.probabilities import LabelsLink, LogisticLink, OrdinalLink, SigmoidLink, SoftmaxLink
from fastboost.links.regression import (
    AftLink,
    AmountLink,
    CoxLink,
    ExpLink,
    GaussianLink,
    IdentityLink,
    SortedLink,
    SurvivalLink,
)

__all__ = ["LINKS", "AmountLink", "GaussianLink", "Link", "LogisticLink", "OrdinalLink", "SurvivalLink", "by_row"]

IDENTITY, SORTED, EXP, GAUSSIAN = IdentityLink(), SortedLink(), ExpLink(), GaussianLink()
SIGMOID, LOGISTIC, SOFTMAX, LABELS = SigmoidLink(), LogisticLink(), SoftmaxLink(), LabelsLink()
COX, AFT, ORDINAL = CoxLink(), AftLink(), OrdinalLink()
_IMPORTED = SoftplusLink(), StackedLink(), SignedSquareLink(), StepLink()

LINKS: dict[str, Link] = {
    link.name: link
    for link in (IDENTITY, SORTED, EXP, GAUSSIAN, SIGMOID, LOGISTIC, SOFTMAX, LABELS, COX, AFT, ORDINAL, *_IMPORTED)
}
"""Every link, by the name that a model file stores."""
