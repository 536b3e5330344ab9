import re
import zlib
from itertools import pairwise

import numpy as np
import pytest
from helpers import notes, regressor
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from fastboost._core import limits
from fastboost._core.rows import ALONE, WeightedRows
from fastboost._kernels.ingest import incidence, tokens
from fastboost.features.text.scores import PENALTY, fit_ridge
from fastboost.features.text.tfidf import Vocabulary, code_points, kinds_of, tokenise

X, Y = notes()
FRESH, TRUTH = notes(seed=1)


def terms_of(*texts):
    terms, starts = tokens.tokenise(code_points("".join(texts)), np.cumsum([0, *map(len, texts)]), False, 1)
    return [set(terms[start:end].tolist()) for start, end in pairwise(starts)]


def spelt_terms(text):
    words = re.findall(r"[a-z0-9']+|[!?]", text.lower())
    runs = {
        f" {word} "[at : at + size]
        for word in words
        if len(word) > 1
        for size in (3, 4)
        for at in range(len(word) + 3 - size)
    }
    return {(word,) for word in words} | set(pairwise(["", *words])) | runs


@given(st.text("abAB1 .!'", max_size=30), st.text("abAB1 .!'", max_size=30))
def test_texts_have_and_share_as_many_terms_as_a_slow_tokeniser_finds(first, second):
    (one, other), (slow_one, slow_other) = terms_of(first, second), map(spelt_terms, (first, second))
    assert (len(one), len(other), len(one & other)) == (len(slow_one), len(slow_other), len(slow_one & slow_other))


@pytest.mark.parametrize("n_threads", [1, 3])
def test_more_threads_give_the_same_tokens_in_the_same_order(n_threads):
    texts = ["", *X.note, "", "!" * 9000, ""]
    ((every, _),), ((listed, starts),) = tokenise(texts), tokenise(texts, n_threads)
    np.testing.assert_array_equal(listed, every)
    assert np.diff(starts).tolist() == [len(next(tokenise([text]))[0]) for text in texts]
    words = next(tokenise(texts, n_threads, words_only=True))[0]
    np.testing.assert_array_equal(words, every[kinds_of(every) != tokens.TokenKind.CHARACTERS])
    for vocabulary in (Vocabulary.of(texts[:9], ALONE, words_only=each) for each in (False, True)):
        found = vocabulary.find(texts, n_threads)
        np.testing.assert_array_equal(vocabulary.tokens[found.places], listed[np.isin(listed, vocabulary.tokens)])


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("n_lanes", [0, 1, 4, 6, 17])
def test_sparse_products_equal_dense_ones(n_lanes, n_threads):
    random = np.random.default_rng(0)
    dense = (random.random((2000, 50)) < 0.3) & (random.random((2000, 1)) < 0.9)
    places, bounds = np.nonzero(dense)[1].astype(np.int32), np.cumsum([0, *dense.sum(axis=1)])
    dense, matrix = dense[::2], (places, bounds[:-1:2].copy(), bounds[1::2].copy())
    by_column, by_row = random.normal(size=(50, n_lanes)), np.rint(random.normal(size=(1000, n_lanes)) * 2**40)
    in_order = (dense[:, :, None] * by_column).cumsum(axis=1)[:, -1]
    np.testing.assert_array_equal(incidence.sum_by_row(*matrix, by_column, n_threads), in_order)
    np.testing.assert_array_equal(incidence.sum_by_column(*matrix, by_row, 50, n_threads), dense.T @ by_row)


def test_other_scripts_are_folded_and_cut():
    words = [word for _, word in tokens.words_of(code_points("ÉTÉ, Łódź—ПРИВЕТ ΑΒΓ Ａb 很好。\ud800x"))]
    assert words == ["été", "łódź", "привет", "αβγ", "ab", "很", "好", "\ud800x"]


def test_the_solver_finds_ridge_regression_without_each_fold():
    texts, y, rows = list(X.note[:300]), Y[:300] - X.code[:300].astype(int).to_numpy() / 200, WeightedRows.of(300)
    found, is_held = Vocabulary.of(texts, ALONE).find(texts), np.arange(300) % 3 == 0
    vectors = found.times(np.eye(len(found.idf)))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)
    predicted, _ = fit_ridge(found, np.arange(300), y, np.ones(300), [(~is_held, is_held)], rows, 60)
    expected = Ridge(PENALTY, fit_intercept=False).fit(vectors[~is_held], y[~is_held]).predict(vectors[is_held])
    np.testing.assert_allclose(predicted[is_held], expected, atol=0.15)
    assert np.isnan(predicted[~is_held]).all()


def without_spaces(text):
    return "".join(chr(0x4E00 + zlib.crc32(word.encode()) % 20_000) for word in text.lower()[:-1].split())


@pytest.mark.parametrize("script", [str, without_spaces], ids=["spaced", "unspaced"])
def test_the_words_of_new_texts_are_understood(script):
    model = regressor(40, derive_features=True).fit(X.assign(note=X.note.map(script)), Y)
    assert model.score(FRESH.assign(note=FRESH.note.map(script)), TRUTH) > 0.7


def test_a_text_says_nothing_of_its_own_target():
    noise = np.random.default_rng(0).normal(size=len(Y))
    model = regressor(30, derive_features=True, early_stopping_rounds=30, cv=2).fit(X, noise)
    assert model.validation_score_ > 0.98 * noise.std()


def test_describe_lists_the_telling_words_as_text():
    table = {"note": [f"{each} <b> was {'superb' if each % 3 else 'dull'} today" for each in range(300)]}
    description = regressor(text_features=["note"]).fit(table, np.arange(300) % 3 > 0).describe()
    assert (
        re.search("telling words: (superb, dull|dull, superb)", description) and "<b>" not in description._repr_html_()
    )


def test_a_long_text_is_cut_and_a_missing_one_is_empty():
    model, start = regressor(derive_features=True).fit(X, Y), (X.note[0] + " ") * 500
    predicted = model.predict(
        {"note": [start + "ten " * 250_000, start[: limits.MAX_TEXT_LENGTH], None, ""], "code": ["1"] * 4}
    )
    assert predicted[0] == predicted[1] and predicted[2] == predicted[3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text_features": ["note"], "categorical_features": ["note"]}, "both have 'note'"),
        ({"text_features": ["note"], "derive_features": False}, "no effect"),
        ({"text_features": ["notes"]}, "text_features names 'notes'"),
    ],
)
def test_what_cannot_be_text_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        regressor(**options).fit(X, Y)
