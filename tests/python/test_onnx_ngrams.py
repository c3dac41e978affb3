"""TfIdfVectorizer, beyond the standard's cases."""

import numpy as np
import pytest
from onnx_models import check, one_node, run

# Two unigrams, three bigrams and a trigram.
VOCABULARY = {
    "mode": "TF",
    "pool_int64s": [0, 2, 0, 1, 1, 1, 2, 0, 0, 1, 2],
    "ngram_counts": [0, 2, 8],
    "ngram_indexes": [5, 0, 3, 1, 2, 4],
    "weights": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5],
    "min_gram_length": 1,
    "max_gram_length": 3,
    "max_skip_count": 0,
}
TOKENS = np.random.default_rng(0).integers(0, 4, (3, 100))


def vectorizer(tokens, **attributes):
    return one_node("TfIdfVectorizer", tokens, **VOCABULARY | attributes)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 3, 0), (1, 1, 2), (1, 2, 200), (3, 3, 2)])
def test_modes_lengths_and_skips(mode, shortest, longest, skips):
    options = {"mode": mode, "min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
    check(*vectorizer(TOKENS, **options))
    check(*vectorizer(TOKENS[0, :9].astype(np.int32), **options))


def test_constant_tokens():
    check(*vectorizer(TOKENS.tolist()))


@pytest.mark.parametrize("shape", [(0,), (2, 0), (0, 3)])
def test_no_tokens(shape):
    [counts] = run(*vectorizer(np.zeros(shape, np.int64), max_skip_count=2**63 - 1))
    assert counts.shape == (*shape[:-1], 6)
    assert not counts.any()


@pytest.mark.parametrize(
    ("attributes", "text"),
    [
        ({"ngram_counts": [0, 2, 7]}, "whole 2-grams"),
        ({"ngram_counts": [0, 20]}, "whole 1-grams"),
        ({"ngram_indexes": [0, 1]}, "more n-grams"),
        ({"ngram_indexes": [0, 1, 2, 3, 4, -1]}, "out of range"),
        ({"pool_int64s": [0] * 11}, "twice"),
        ({"min_gram_length": 0}, "from 0 to 3"),
        ({"max_skip_count": -1}, "negative"),
        ({"mode": "IDF", "weights": [1.0]}, "1 weights for 6"),
    ],
)
def test_bad_attributes(attributes, text):
    with pytest.raises(ValueError, match=text):
        run(*vectorizer(TOKENS, **attributes))
