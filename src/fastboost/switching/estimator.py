"""The base of both libraries' estimators, which take any further parameter of their booster as a keyword."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_array


class KeywordEstimator(BaseEstimator):
    """An estimator whose named parameters are the keys of `_defaults`."""

    _defaults: ClassVar[dict[str, Any]] = {}
    _Booster: Any  # Both libraries use this name, and tools look for it.

    def __init__(self, **params: Any) -> None:
        self._other_params = {name: value for name, value in params.items() if name not in self._defaults}
        self.__dict__.update(self._defaults | params)

    def __init_subclass__(cls) -> None:
        """Give the subclass a constructor whose signature shows `_defaults`, where scikit-learn looks for them."""
        if "_defaults" in vars(cls):

            def __init__(self: KeywordEstimator, **kwargs: Any) -> None:
                KeywordEstimator.__init__(self, **kwargs)

            this, others = inspect.signature(__init__).parameters.values()
            named = [inspect.Parameter(name, this.KEYWORD_ONLY, default=each) for name, each in cls._defaults.items()]
            __init__.__signature__ = inspect.Signature([this, *named, others])  # type: ignore[attr-defined]
            cls.__init__ = __init__  # type: ignore[method-assign]
        super().__init_subclass__()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the named parameters, those of a subclass's constructor, and any further ones."""
        return {name: getattr(self, name) for name in [*self._defaults, *self._get_param_names()]} | self._other_params

    def set_params(self, **params: Any) -> Self:
        """Set any parameters, and return the estimator."""
        named = (*self._defaults, *self._get_param_names())
        self._other_params |= {name: value for name, value in params.items() if name not in named}
        self.__dict__.update(params)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_Booster" in vars(self)

    def _fitted(self) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted: call fit first")
        return self._Booster

    def _booster_params(self, *own: str) -> dict[str, Any]:
        """Return the parameters for the booster, without those that are the estimator's `own`."""
        params = {name: getattr(self, name) for name in self._defaults if name not in own} | self._other_params
        if isinstance(generator := params["random_state"], np.random.RandomState | np.random.Generator):
            params["random_state"] = int.from_bytes(generator.bytes(3), "little")
        return params

    def _training_table(self, X: Any, y: Any) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return _table(X, min_rows=1)

    def _checked(self, X: Any) -> Any:
        if (X := _table(X, min_rows=0)).shape[1] != (width := self.n_features_in_):
            name = type(self).__name__
            raise ValueError(f"X has {X.shape[1]} features, but {name} is expecting {width} features as input.")
        return X


def _table(X: Any, min_rows: int) -> Any:
    """Validate `X` as scikit-learn does, unless it is a frame."""
    X = X.to_frame() if hasattr(type(X), "to_frame") else X
    is_frame = hasattr(X, "columns")
    return X if is_frame else check_array(X, accept_sparse=True, ensure_all_finite=False, ensure_min_samples=min_rows)


def item_of(collection: Any, index: int) -> Any:
    """Return what an optional list or dict of arguments has for the evaluation set `index`, or None."""
    if isinstance(collection, dict):
        return collection.get(index)
    return collection[index] if collection is not None and index < len(collection) else None
