"""Serve a fitted encoder without scikit-learn: give its indices, bags, SQL and table of levels, and save it.

These methods are a base class of their own, because importing scikit-learn takes longer than everything else that a
service needs. The encoder that `load` returns has only these until it is used as a transformer.
"""

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from aliaskit.base.errors import InputError
from aliaskit.base.types import Frame
from aliaskit.data.plan import Plan
from aliaskit.encoders.few_rows import HashedRows, LookedUpRows, RowEncoder, UnusualError, few_rows
from aliaskit.encoders.indexing import Bag, Indexer, bags_of, bags_of_row, indices_of, indices_of_row
from aliaskit.encoders.lookup import Lookup
from aliaskit.encoders.storage.json_file import write_encoder
from aliaskit.hashing.assignment import Hasher

# Kept apart from the encoders, since scikit-learn forbids a transform to change one, and copies need no cache.
_ROW_ENCODERS: "WeakKeyDictionary[Serving, RowEncoder]" = WeakKeyDictionary()


class Serving:
    """`features_` holds the names in use: the frame's own, or x0, x1, ... for data that has none."""

    _stored_as: str  # The public class.
    features_: list[str]
    plan_: Plan
    n_columns_: int

    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments."""
        raise NotImplementedError

    def _require_fitted(self) -> None:
        if "n_columns_" not in vars(self):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _rule(self) -> Hasher | Lookup:
        self._require_fitted()
        rule: Hasher | Lookup = vars(self).get("hasher_") or vars(self)["lookup_"]
        return rule

    def _row_encoder(self) -> RowEncoder:
        rule = self._rule()
        known = _ROW_ENCODERS.get(self)
        if known is None or known.rule is not rule or known.plan is not self.plan_:
            known = HashedRows(self.plan_, rule) if isinstance(rule, Hasher) else LookedUpRows(self.plan_, rule)
            _ROW_ENCODERS[self] = known
        return known

    def _one_row(self, X: Frame) -> Sequence[Any]:
        _, rows = few_rows(X, list(self.plan_.inputs), self.plan_.numeric)
        if len(rows) > 1:
            raise UnusualError
        return rows[0]

    def indices(self, X: Frame, *, keep: str | Sequence[str] | None = None, suffix: str = "") -> Frame:
        """Each feature's column in the output of `transform`, as an integer, for embeddings and trees.

        A lazy polars frame, a DuckDB relation, and a Dask or Spark frame give another of their kind, which does the
        work in that engine when it is run and keeps the order of the rows. Its batches are encoded in Python, so the
        workers of Dask and Spark need aliaskit. In a DuckDB relation, cast intervals, times, blobs, maps and structs to
        text first. Signs and values are left out.

        Parameters
        ----------
        X : frame or array
            Its features are found by name, so it may have other columns.
        keep : str, list of str or None
            Columns of `X` to put before the indices, such as a key or the outcome.
        suffix : str
            Added to each feature's name.

        Returns
        -------
        frame or array
            In the library of `X`, with a column for each feature and cross. A list feature has lists of indices, and
            so has any feature under "r-textrecipes". A level that writes several columns has `feature_0`,
            `feature_1` and so on. The index is -1 for a value that is encoded as all zeros, such as a missing one
            under `missing="skip"`.

        Examples
        --------
        >>> import aliaskit as ak
        >>> encoder = ak.FrequencyAwareEncoder(3).fit({"tree": ["oak", "oak", "ash"]})
        >>> encoder.indices({"plot": ["A", "B"], "tree": ["ash", "yew"]}, keep="plot")
          plot  tree
        0    A     1
        1    B     2
        """
        rule = self._rule()
        with suppress(UnusualError):
            if keep is None and isinstance(X, dict | list | pd.DataFrame):
                return indices_of_row(X, self._one_row(X), self._row_encoder(), suffix)
        is_named = "feature_names_in_" in vars(self)
        return indices_of(X, Indexer(self.plan_, rule, suffix), self.features_, is_named, keep)

    @property
    def table_sizes_(self) -> dict[str, int]:
        """For each feature and cross, the number of rows in the embedding table that `bags` indexes.

        Features have tables of their own if `n_columns` is a dict, or under `per_feature`. Those in a group of `shared`
        use one table. If `n_columns` is one number for all, every feature uses the same table of `n_columns_` rows.
        """
        rule = self._rule()
        return {name: len(rule.block_named(self.plan_.table_of(name))) for name in self.plan_.apart.names}

    def bags(self, X: Frame) -> dict[str, Bag]:
        """Each feature's rows of its embedding table, as PyTorch's `EmbeddingBag` and TorchRec take them.

        A bag holds a row of the table for each level in a cell, or several under `n_hashes` and "quotient-remainder".
        An untrained row of an embedding is random, so a level that has no trained row is left out. Those are the levels
        that a `FrequencyAwareEncoder` or `EffectAwareEncoder` has not seen, and missing values that a hash skips. Signs
        and values are left out too.

        Parameters
        ----------
        X : frame, array, dict of columns or list of records
            Its features are found by name, so it may have other columns.

        Returns
        -------
        dict
            For each feature and cross, `(values, offsets)` as NumPy arrays of int64. The bag of row i is
            `values[offsets[i]:offsets[i + 1]]`, and values run from 0 to below the feature's `table_sizes_`. There is
            one more offset than there are rows, so make the layer with `include_last_offset=True`.

        Examples
        --------
        >>> import aliaskit as ak
        >>> rows = {"item": [3, 14], "history": [[], [3, 9]]}
        >>> encoder = ak.HashEncoder({"item": 10}, "modulo", shared=[("item", "history")]).fit(rows)
        >>> encoder.bags(rows)
        {'item': (array([3, 4]), array([0, 1, 2])), 'history': (array([3, 9]), array([0, 0, 2]))}
        >>> encoder.table_sizes_
        {'item': 10, 'history': 10}
        """
        rule = self._rule()
        with suppress(UnusualError):
            return bags_of_row(self._one_row(X), self._row_encoder())
        return bags_of(X, Indexer(self.plan_, rule, ""), self.features_, "feature_names_in_" in vars(self))

    def to_sql(self, table: str | Sequence[str], dialect: str = "duckdb", *, suffix: str = "_index") -> str:
        """One SELECT statement that gives a table's columns, and then what `indices` gives, from SQL alone.

        It returns one row for each row, in no particular order. Text is compared byte for byte, whatever the column's
        collation, and other types are matched as `transform` matches them. Where the engine cannot do that, the query
        fails with a message that starts with "aliaskit:". It also fails, on an ambiguous name, if the table already has
        a column with the name of an index.

        Up to 2,000 levels of a feature are listed readably. More are packed into long literals, and so are levels that
        hold a control character or a mark that some client or template would read, such as a semicolon or a brace.

        Parameters
        ----------
        table : str or list of str
            A table or view, such as "clicks" or "web.clicks"; or the parts of a name that has dots of its own. Names
            are quoted, so their case counts.
        dialect : {"duckdb", "postgres", "sqlite", "spark", "databricks"}
            The engine.
        suffix : str
            Added to each feature's name, to name its index.

        Returns
        -------
        str
            It holds the levels itself and creates nothing, so it needs only the right to read.

        Raises
        ------
        InputError
            For what SQL cannot compute: list features, a hashed tail, and hashes other than remainders of one feature.
            Also for levels that engines write differently (mixed types, infinities, long decimals, durations, times of
            day and time zones), names that the engine would confuse, and over 62 features and crosses in SQLite.

        Examples
        --------
        >>> import aliaskit as ak, duckdb
        >>> encoder = ak.FrequencyAwareEncoder(3).fit({"tree": ["oak", "oak", "ash"]})
        >>> database = duckdb.connect().execute("CREATE TABLE plots AS SELECT 'yew' AS tree")
        >>> database.sql(encoder.to_sql("plots")).fetchall()
        [('yew', 2)]
        """
        from aliaskit.encoders.sql.query import write_sql

        rule = self._rule()
        return write_sql(self.plan_, rule, table, dialect, suffix)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the fitted encoder as JSON, which `aliaskit.load` opens. The file appears whole or not at all.

        It holds every level that was seen. It does not hold the choices of `set_output` or of metadata routing,
        nor a splitter given as `cv`; a pickle does.

        Parameters
        ----------
        path : str or path
            The file is gzipped if its name ends in .gz.

        Returns
        -------
        Path
            The file.

        Examples
        --------
        >>> import tempfile, aliaskit as ak
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     ak.load(ak.HashEncoder(64).fit(["oak"]).save(f"{folder}/encoder.json.gz"))
        HashEncoder(n_columns=64)
        """
        self._require_fitted()
        if not type(self).__module__.startswith("aliaskit."):
            raise InputError(f"A stored file holds no code, so {type(self).__name__}'s own would be lost. Pickle it.")
        return write_encoder(path, self._stored_as, self._arguments(), vars(self))


class ServingLookup(Serving):
    lookup_: Lookup

    @property
    def mapping_(self) -> pd.DataFrame:
        """The feature, level, count and column of every level seen in `fit`. The missing level is null."""
        self._require_fitted()
        return self.lookup_.table()

    @property
    def unseen_columns_(self) -> dict[str, range]:
        """For each feature, the columns that take levels not seen in `fit`: one, unless the tail is hashed."""
        self._require_fitted()
        return dict(zip(self.lookup_.levels.names, self.lookup_.unseen, strict=True))
