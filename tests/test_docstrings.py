"""Public docstrings are numpydoc, and their examples run."""

import doctest
import inspect
import textwrap

import pytest

import fastboost as fb
from fastboost._core.options import DECLARED, Options
from fastboost._core.rules import is_auto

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


def describe_options():
    lines = []
    for name, declared in DECLARED.items():
        plain = "" if is_auto(declared["plain"]) else f" In a plain fit, 'auto' is {declared['plain']!r}."
        lines.append(f"{name} : default={getattr(Options, name)!r}")
        lines += textwrap.wrap(
            f"{declared['meaning']}{plain} It takes {declared['rule'].words}.",
            110,
            initial_indent="    ",
            subsequent_indent="    ",
        )
    return "\n".join(lines)


def test_the_constructor_lists_every_option_as_it_is_declared():
    # Editors read the source, so the text stands there. If this fails, paste what it prints.
    print(describe_options())
    assert describe_options() in inspect.getdoc(fb.FastBoostRanker.__init__)
    assert describe_options() in fb.FastBoostRegressor.__doc__
