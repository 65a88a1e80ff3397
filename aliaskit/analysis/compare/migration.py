"""Give advice for a comparison that 0.1 or 0.2 stored. It kept neither its rows nor its remedies, only its table."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.advice.variants import TableVariant, code_as_it_is, snippet
from aliaskit.analysis.records import Remedy
from aliaskit.gain_lost.shares import Share
from aliaskit.hashing.options import HashOptions


def remedies_from_rows(table: pd.DataFrame, parameters: Mapping[str, Any], n_columns: int) -> dict[str, Any]:
    """The `remedies` and the `code` of a standing: each row that is one of our encoders, with its measured loss."""
    options = HashOptions(parameters.get("tables") or n_columns, **parameters.get("design", {}))
    encoding = Encoding.of_options(options, parameters["features"])
    n_levels = parameters.get("n_levels", int(table["n_columns"].iloc[1]))
    if parameters.get("is_text"):
        arguments = {"use_idf": False, **(parameters["vectorizer"] or {})}
        code = snippet("sklearn.feature_extraction.text.TfidfVectorizer", arguments)
        return {"remedies": (Remedy(("one-hot",), n_levels, 0.0, True, n_levels, code),)}
    remedies = []
    for name, row in table.iterrows():
        width = int(row["n_columns"])
        kind, variant = {
            "one-hot": ("one-hot", TableVariant.one_hot(encoding, n_levels)),
            "frequency-aware": ("frequency", TableVariant.frequency_aware(encoding, width)),
            "effect-aware": ("effect", TableVariant.effect_aware(encoding, width, parameters["covariates"])),
        }.get(str(name), ("", None))
        if variant is not None:
            share = Share.around(1 - row["retained"], row["retained_se"])
            remedies.append(Remedy.of((kind,), width, share, True, table_levels=n_levels, code=variant.code()))
    return {"remedies": tuple(remedies), "code": code_as_it_is(encoding)}
