"""What a fitted encoder can do without scikit-learn: show its table, give indices and SQL, and save itself."""

from os import PathLike
from pathlib import Path

import pandas as pd

from aliaskit.base.errors import InputError
from aliaskit.data.plan import Plan
from aliaskit.encoders.lookup import Lookup
from aliaskit.encoders.storing import write_encoder


class Serving:
    """`features_` holds the names in use: the frame's own, or x0, x1, ... for data that has none."""

    _stored_as: str  # The public class.
    features_: list[str]
    plan_: Plan
    n_columns_: int

    def _require_fitted(self) -> None:
        if "n_columns_" not in vars(self):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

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
        return write_encoder(path, self._stored_as, vars(self))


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
