"""Opening what aliaskit 0.1 pickled.

Its encoders open with plain pickle. They hold private objects, so they name the three encoders, `Lookup`, `Hasher`,
`Feature` and `Levels`, which must stay where they are. pickle makes each as a bare instance with the old attributes,
and only those are read here.

Its results name classes that are gone, so `load_pickle` puts a stand-in in the place of each.
"""

import os
import pickle
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import aliaskit
from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Feature, Levels
from aliaskit.data.plan import Plan
from aliaskit.encoders.lookup import Lookup
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions


def encoder_from_0_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """Today's attributes of an encoder, from those that 0.1 pickled. Arguments that it lacked are left out."""
    attributes = dict(old)
    if "n_columns_" in old:
        attributes["plan_"] = Plan(tuple(old["features_"]))
        attributes["_name_style"] = "verbatim"  # A model that was trained on these names checks them.
    if "hasher_" in old:
        attributes["hasher_"] = hasher_from_0_1(vars(old["hasher_"]))
    if "lookup_" in old:
        attributes["lookup_"] = lookup_from_0_1(vars(old["lookup_"]))
    return attributes


def hasher_from_0_1(old: Mapping[str, Any]) -> Hasher:
    return Hasher(old["scheme_name"], old["n_columns"], old["signed"], old["seed"], old["blocks"])


def levels_from_0_1(old: Mapping[str, Any]) -> Levels:
    is_text = old["token_rows"] is not None
    features = tuple(
        Feature(each["name"], each["levels"], each["kind"], is_text) for each in map(vars, old["features"])
    )
    return Levels(features, old["count"], old["n_rows"], old["token_weight"], old["token_rows"])


def lookup_from_0_1(old: Mapping[str, Any]) -> Lookup:
    kept = ("column", "n_columns", "unseen", "pools", "on_purpose", "uses_outcome", "details")
    return Lookup(levels_from_0_1(vars(old["levels"])), **{name: old[name] for name in kept})


def _design_from_0_1(old: Mapping[str, Any]) -> dict[str, Any]:
    levels = levels_from_0_1(vars(old["levels"]))
    written = vars(old["assignment"])
    kept = {name: written[name] for name in ("signed", "unseen", "on_purpose", "uses_outcome")}
    assignment = Assignment.single(written["column"], written["sign"], written["n_columns"], **kept)
    hasher = None
    if written["hasher"] is not None:
        key_names = {name: key for name, key in zip(levels.names, written["key_names"], strict=True) if name != key}
        hasher = replace(hasher_from_0_1(vars(written["hasher"])), key_names=key_names).state()
    return {"levels": levels.state(), "assignment": assignment.state(), "hasher": hasher}


def _options_from_0_1(hasher: object) -> HashOptions:
    old = hasher_from_0_1(vars(hasher))
    signed = None if old.signed == old.scheme.signed else old.signed
    return HashOptions(old.n_columns, old.scheme_name, signed, old.seed, bool(old.blocks))


def _audit_from_0_1(old: Mapping[str, Any]) -> Any:
    design = _design_from_0_1(vars(old["design"]))
    encoding = vars(old["_encoding"])
    levels = Levels.from_state(design["levels"])
    weighting = "count" if levels.squares is None else "tfidf"
    kept = ("label", "encoder", "width_option", "baseline", "others")
    new_levels = old["_new_levels"]
    if new_levels is not None:
        once = levels.by_feature(levels.count == 1) / levels.by_feature(levels.count)
        new_levels = new_levels | {"unseen_rows_expected": once * new_levels["total"]}
    state = {
        "design": design,
        "encoding": {name: encoding[name] for name in kept if name in encoding}
        | {
            "plan": Plan(tuple(levels.names)).state(),
            "options": design["hasher"] and asdict(_options_from_0_1(encoding["rule"])),
            "fitted_names": encoding["fitted_names"] or {},
            "fails_on_missing": (),
            "reads_text": levels.has_lists,
            "weighting": weighting if levels.has_lists else None,
            "table_ends": (),
        },
        "options": {
            "weighting": weighting,
            "unseen": "Good-Turing estimate" if new_levels is None else "measured on new_data",
            "frequency_ratio": old["_frequency_ratio"],
            "cv": old["_cv"],
        },
        "new_levels": new_levels,
    }
    return aliaskit.Audit._from_state(state | {"outcome": {}, "losses": {}, "measured": None, "from_rows": []})


def _effects_from_0_1(old: Mapping[str, Any]) -> Any:
    from aliaskit.analysis.effects.migration import alias_weights_from_0_1, tables_from_0_1

    design = _design_from_0_1(vars(old["design"]))
    state = {
        "design": design,
        "parameters": old["_parameters"] | {"errors": "classical"},
        "tables": tables_from_0_1(old["_tables"]),
        "alias_weights": alias_weights_from_0_1(old, design).state(),
    }
    return aliaskit.Effects._from_state(state)


def _comparison_from_0_1(old: Mapping[str, Any]) -> Any:
    return aliaskit.Comparison._from_state({"parameters": old["_parameters"], "tables": old["_tables"]})


def curves_from_0_1(old: Mapping[str, Any]) -> Any:
    columns = old["_columns"] | {"n_hashes": np.ones(len(old["_columns"]["signed"]), np.int64)}
    kept = {name: old[name] for name in ("n_levels", "key_length", "repeats", "zipf", "random_state")}
    return aliaskit.Curves._from_state(kept | {"_columns": columns})


def _recommendation_from_0_1(old: Mapping[str, Any]) -> Any:
    from sklearn.base import clone

    encoding = vars(old["_encoding"])
    encoder = encoding["encoder"]
    if encoder is None:
        encoder = aliaskit.HashEncoder(**_options_from_0_1(encoding["rule"]).arguments())
    encoder = clone(encoder).set_params(**{encoding["width_option"]: old["n_columns"]})
    kept = {name: value for name, value in old.items() if name != "_encoding"}
    return aliaskit.Recommendation(**kept, gain_lost=np.nan, encoder=encoder)


def _seed_choice_from_0_1(old: Mapping[str, Any]) -> Any:
    kept = {name: value for name, value in old.items() if name != "_hasher"}
    encoder = aliaskit.HashEncoder(**_options_from_0_1(old["_hasher"]).arguments())
    return aliaskit.SeedChoice(**kept, gain_lost=np.nan, encoder=encoder)


_RESULTS_OF_0_1: dict[str, Callable[[Mapping[str, Any]], Any]] = {
    "aliaskit.analysis.audit.Audit": _audit_from_0_1,
    "aliaskit.analysis.effects.Effects": _effects_from_0_1,
    "aliaskit.analysis.comparison.Comparison": _comparison_from_0_1,
    "aliaskit.analysis.sizing.Recommendation": _recommendation_from_0_1,
    "aliaskit.analysis.sizing.SeedChoice": _seed_choice_from_0_1,
}
_PRIVATE_TO_0_1 = (
    *(f"aliaskit.{package}." for package in ("data", "hashing", "measures", "fitting")),
    *(f"aliaskit.encoders.{module}." for module in ("encoding", "reading", "probing", "lookup")),
    *(f"aliaskit.analysis.{module}." for module in ("design", "audit_verdict")),
)


class _PrivateObject:
    """Stands for a private class or function of 0.1, and keeps the attributes that were pickled."""


class _Result:
    """Stands for a result of 0.1 until its attributes arrive, and then becomes today's, wherever it is held."""

    migrate: Callable[[Mapping[str, Any]], Any]

    def __setstate__(self, old: Mapping[str, Any]) -> None:
        new = self.migrate(old)
        vars(self).update(vars(new))
        self.__class__ = type(new)


class _Unpickler(pickle.Unpickler):
    has_old_results = False

    def find_class(self, module: str, name: str) -> Any:
        path = f"{module}.{name}"
        if path in _RESULTS_OF_0_1:
            self.has_old_results = True
            return type(name, (_Result,), {"migrate": staticmethod(_RESULTS_OF_0_1[path])})
        if path.startswith("pandas.") and self.has_old_results and pd.__version__.startswith("2."):
            raise InputError(
                f"This result of aliaskit 0.1 holds frames of pandas 3, and pandas {pd.__version__} cannot open those. "
                "Open it once under pandas 3, and pickle it again from there."
            )
        return _PrivateObject if path.startswith(_PRIVATE_TO_0_1) else super().find_class(module, name)


def load_pickle(path: str | os.PathLike[str]) -> Any:
    """Open a pickle that holds results of aliaskit 0.1, whose classes plain `pickle` no longer finds.

    A pickle can run any code as it opens, so open only files that you trust.

    Parameters
    ----------
    path : path
        A file that `pickle.dump` wrote, with any version of aliaskit.

    Returns
    -------
    object
        What was pickled, with each result as today's class. It keeps its tables, and its verdict is made afresh.

    Examples
    --------
    >>> import aliaskit as ak, pathlib, pickle, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "audit.pickle")
    ...     _ = path.write_bytes(pickle.dumps(ak.audit(["oak", "ash"])))
    ...     len(ak.load_pickle(path).levels)
    2
    """
    try:
        with Path(path).open("rb") as stream:
            return _Unpickler(stream).load()
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{quoted(str(path))} cannot be opened as a pickle: {error}") from None
