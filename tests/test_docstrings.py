"""Public docstrings are numpydoc, and their examples run."""

import doctest
import inspect

import pytest

import fastboost as fb

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (fb, fb.losses, fb.plot)
    for name in module.__all__
    if callable(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert results.attempted and not results.failed


@pytest.mark.parametrize("name", [name for name, each in PUBLIC.items() if not inspect.isclass(each)])
def test_a_function_documents_its_parameters_and_its_result(name):
    text = inspect.getdoc(PUBLIC[name])
    documented = {word for line in text.splitlines() if " : " in line for word in line.split(" : ")[0].split(", ")}
    assert set(inspect.signature(PUBLIC[name]).parameters) <= documented and "Returns\n---" in text


@pytest.mark.parametrize(
    "estimator", [each for name, each in PUBLIC.items() if "Boost" in name and hasattr(each, "fit")]
)
def test_an_estimator_documents_every_option_and_every_argument_of_its_main_methods(estimator):
    rate = "learning_rate : default='auto'\n    The shrinkage factor that multiplies each tree's leaf values."
    assert rate in estimator.__doc__ and "'auto' is 0.1. It takes a" in estimator.__doc__
    for method in (estimator.__init__, estimator.fit, estimator.predict, estimator.predict_raw, estimator.apply):
        documented = [line.split(" : ")[0] for line in inspect.getdoc(method).splitlines() if " : " in line]
        assert documented == list(inspect.signature(method).parameters)[1:]
