"""Link functions: how a model's raw scores become predictions, in NumPy, in the C export and in the ONNX export.

To add a link, subclass `Link`, make its one instance below, and add that to `LINKS`. A loss picks it in `link`.
"""

from fastboost.links import imported, regression
from fastboost.links.base import Link, by_row
from fastboost.links.probabilities import LabelsLink, LogisticLink, OrdinalLink, SigmoidLink, SoftmaxLink
from fastboost.links.regression import AmountLink, GaussianLink, SurvivalLink

__all__ = ["LINKS", "AmountLink", "GaussianLink", "Link", "LogisticLink", "OrdinalLink", "SurvivalLink", "by_row"]

IDENTITY, SORTED, EXP = regression.IdentityLink(), regression.SortedLink(), regression.ExpLink()
GAUSSIAN, COX, AFT = GaussianLink(), regression.CoxLink(), regression.AftLink()
SIGMOID, LOGISTIC, SOFTMAX, LABELS, ORDINAL = SigmoidLink(), LogisticLink(), SoftmaxLink(), LabelsLink(), OrdinalLink()
_IMPORTED = imported.SoftplusLink(), imported.StackedLink(), imported.SignedSquareLink(), imported.StepLink()

LINKS: dict[str, Link] = {
    link.name: link
    for link in (IDENTITY, SORTED, EXP, GAUSSIAN, SIGMOID, LOGISTIC, SOFTMAX, LABELS, COX, AFT, ORDINAL, *_IMPORTED)
}
"""Every link, by the name that a model file stores."""
