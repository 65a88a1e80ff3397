"""The tokens of documents as levels, cut by a vectorizer's own analyzer."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data import distinct
from aliaskit.data.levels import Feature, Levels
from aliaskit.data.spelling import PYTHON, TEXT
from aliaskit.io.frames import require_rows

_WORD_BY_WORD = ("input", "analyzer", "tokenizer", "preprocessor", "token_pattern", "ngram_range")


def count_tokens(name: str, column: Any, vectorizer: Any, tfidf: bool = False, repeats: Array | None = None) -> Levels:
    """Token counts, and with `tfidf` the sum of each token's squared TF-IDF values as its weight.

    `repeats` says how many rows each document stands for. A missing document has no tokens.
    """
    documents, pieces = _pieces(name, column, vectorizer)
    analyze = vectorizer.build_analyzer()
    analyzed = [() if piece is None else tuple(analyze(piece)) for piece in pieces]
    flat = pa.array(list(chain.from_iterable(analyzed)), TEXT)
    if not len(flat):
        raise InputError(f"The vectorizer finds no tokens in {quoted(name)}. Check its token_pattern.")
    tokens, codes = distinct.factorize(flat)
    piece_tokens = _incidence(codes, np.cumsum([0, *map(len, analyzed)]), len(tokens))

    rows = np.ones(documents.shape[0]) if repeats is None else repeats.astype(float)
    require_rows(int(rows.sum()), "data")
    matrix = documents @ piece_tokens
    presence, weight = matrix.sign(), None
    matrix, n_documents = presence if vectorizer.binary else matrix, rows @ presence
    if tfidf:
        scaler = TfidfTransformer().fit(matrix[[0]])
        scaler.idf_ = np.log((1 + rows.sum()) / (1 + n_documents)) + 1
        weight = rows @ scaler.transform(matrix).power(2)
    count = (rows @ matrix).astype(np.int64)
    levels = Levels((Feature(name, tokens),), count, int(rows.sum()), weight, n_documents.astype(np.int64))
    return levels if count.all() else levels.take(np.flatnonzero(count))


def _pieces(name: str, column: Any, vectorizer: Any) -> tuple[Any, list[Any]]:
    """Documents as sums of distinct pieces, each of which needs analysing only once."""
    values = distinct.plain(column)
    if isinstance(values, np.ndarray) and values.dtype != object:
        raise InputError(f"A vectorizer reads text, and {quoted(name)} holds numbers. Cast it to text.")
    if isinstance(values, np.ndarray):
        is_missing = pd.isna(values)
        if vectorizer.input != "content" or any(
            isinstance(value, bytes | list | tuple | np.ndarray) for value in values
        ):
            # Files, bytes and ready-made lists of tokens are the analyzer's own business.
            return sparse.eye_array(len(values), format="csr"), [
                None if gap else value for value, gap in zip(values, is_missing, strict=True)
            ]
    texts, _ = PYTHON.spell(name, distinct.typed(values))
    ends = np.arange(len(texts) + 1)
    default = HashingVectorizer()
    if type(vectorizer) is HashingVectorizer and all(
        getattr(vectorizer, option) == getattr(default, option) for option in _WORD_BY_WORD
    ):
        # The default tokens never span a space, so the pieces can be words.
        words = pc.split_pattern(texts.fill_null(""), " ")
        texts, ends = words.values, words.offsets.to_numpy()
    pieces, codes = distinct.factorize(texts)
    return _incidence(codes, ends, len(pieces)), pieces.to_pylist()


def _incidence(codes: Array, ends: Array, width: int) -> Any:
    return sparse.csr_array((np.ones(len(codes)), codes, ends), shape=(len(ends) - 1, width))
