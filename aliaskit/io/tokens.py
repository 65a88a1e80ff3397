"""Turn documents into a list feature, whose levels are the tokens that a HashingVectorizer would hash.

The vectorizer's own analyzer cuts the text, so its settings need no imitation. Analysing is the slow part, so each
distinct word, or else each distinct document, is analysed once.
"""

from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Column, Sparse
from aliaskit.base.wording import quoted
from aliaskit.data import distinct
from aliaskit.data.levels import Feature
from aliaskit.data.rows import Cells, Rows
from aliaskit.data.spelling import PYTHON, TEXT

_WORD_BY_WORD = ("input", "analyzer", "tokenizer", "preprocessor", "token_pattern", "ngram_range")


def code_tokens(
    name: str,
    column: Column,
    vectorizer: HashingVectorizer,
    weighting: str | None = None,
    repeats: Array | None = None,
    weights: Array | None = None,
) -> Rows:
    """Each document's tokens, with the values that the vectorizer writes. A missing document has none.

    A token weighs the sum of its squared values. With `weighting`, the values are TF-IDF, or the weight is the count.
    A document stands for `repeats` rows, which weigh `weights` in all.
    """
    tokens, matrix = _token_counts(name, column, vectorizer)
    rows = np.ones(matrix.shape[0]) if repeats is None else repeats.astype(float)
    holders = rows @ matrix.sign()
    if vectorizer.binary:
        matrix = matrix.sign()
    values = matrix.data
    if weighting == "tfidf":
        inverse_frequency = np.log((1 + rows.sum()) / (1 + holders)) + 1
        values = _normalised(matrix, values * inverse_frequency[matrix.indices], "l2")
    elif weighting is None and vectorizer.norm:
        values = _normalised(matrix, values, vectorizer.norm)

    cells = Cells(matrix.indices, matrix.indptr.astype(np.int64), values)
    counted = cells.counted(Feature(name, tokens, is_list=True), repeats, weights)
    squares = None if weighting == "count" else counted.squares
    levels = replace(counted, count=(rows @ matrix).astype(np.int64), squares=squares, holders=holders.astype(np.int64))
    return Rows(levels, (cells,))


def _normalised(matrix: Sparse, values: Array, norm: str) -> Array:
    return np.asarray(normalize(sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape), norm).data)


def _token_counts(name: str, column: Column, vectorizer: HashingVectorizer) -> tuple[pa.Array, Sparse]:
    """The distinct tokens, and documents by tokens."""
    documents, pieces = _pieces(name, column, vectorizer)
    analyze = vectorizer.build_analyzer()
    analyzed = [() if piece is None else tuple(analyze(piece)) for piece in pieces]
    flat = pa.array(list(chain.from_iterable(analyzed)), TEXT)
    if not len(flat):
        raise InputError(f"The vectorizer finds no tokens in {quoted(name)}. Check its token_pattern.")
    tokens, codes = distinct.factorize(flat)
    return tokens, documents @ Cells(codes, np.cumsum([0, *map(len, analyzed)])).matrix(len(tokens))


def _pieces(name: str, column: Column, vectorizer: HashingVectorizer) -> tuple[Sparse, list[object]]:
    """Documents as sums of distinct pieces, each of which needs analysing only once."""
    values = distinct.plain(column)
    if isinstance(values, np.ndarray) and values.dtype != object:
        raise InputError(f"A vectorizer reads text, and {quoted(name)} holds numbers. Cast it to text.")
    if isinstance(values, np.ndarray):
        is_cut = any(isinstance(value, bytes | list | tuple | np.ndarray) for value in values)
        if vectorizer.input != "content" or is_cut:
            # Files, bytes and ready-made lists of tokens are the analyzer's own business.
            whole = [None if missing else value for value, missing in zip(values, pd.isna(values), strict=True)]
            return sparse.csr_array(sparse.eye_array(len(values))), whole
    texts, _ = PYTHON.spell(name, distinct.typed(values))
    ends = None
    default = HashingVectorizer()
    if type(vectorizer) is HashingVectorizer and all(
        getattr(vectorizer, option) == getattr(default, option) for option in _WORD_BY_WORD
    ):
        # The default tokens never span a space, so the pieces can be words.
        words = pc.split_pattern(texts.fill_null(""), " ")
        texts, ends = words.values, words.offsets.to_numpy()
    pieces, codes = distinct.factorize(texts)
    return Cells(codes, ends).matrix(len(pieces)), pieces.to_pylist()
