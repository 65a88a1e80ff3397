"""Turn a comparison's table into a verdict.

Where the table has the user's design or a hash, that row is judged in the audit's own words, through a `Standing`. The
few sentences here are for what only a comparison can show: which other encoder does better, or that none gains.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from aliaskit.analysis.advice import sentences
from aliaskit.analysis.audit.scores import headline_scores
from aliaskit.analysis.compare.names import HASHES, OWN_ROW
from aliaskit.analysis.compare.scoring import gains_beyond_noise
from aliaskit.analysis.records import TOLERABLE_LOSS, Standing
from aliaskit.base.wording import counted, printable
from aliaskit.gain_lost.shares import Share


def subject_of(table: pd.DataFrame, parameters: Mapping[str, Any]) -> pd.Series | None:
    """The row that is judged: the user's own design, or else a hash, at its largest width."""
    for name in (parameters.get("subject"), *HASHES[::-1]):
        if len(rows := table[table.index == name]):
            return rows.iloc[int(rows["n_columns"].argmax())]
    return None


def standing_of(row: pd.Series | None, table: pd.DataFrame, parameters: Mapping[str, Any]) -> Standing | None:
    """A row of the table as a standing, with no remedies yet. It is None unless one-hot is there and gains."""
    reference = table.iloc[1]
    if row is None or pd.isna(row["retained"]) or reference.name != "one-hot":
        return None
    # The interval must hold 0 whenever the difference from one-hot could be 0.
    share = Share.around(1 - row["retained"], max(row["retained_se"], row["difference_se"] / reference["gain"]))
    model = parameters["model"]
    figures = {
        **{name: parameters[name] for name in ("y", "time", "share_scored", "groups") if name in parameters},
        "hold_out": parameters.get("hold_out", "folds"),
        "model": model if model == "ridge" else f"your {model}",
        "scores": headline_scores(parameters["family"], reference, row),
        "is_unaliased": False,
        "remarks": _of_copies(parameters),
    }
    is_hashed = row.name in HASHES or (row.name == OWN_ROW and parameters.get("encoder_is_hash", False))
    return Standing(int(row["n_columns"]), is_hashed, "measured", share.gain_lost, share.se, figures=figures)


def verdict(table: pd.DataFrame, parameters: Mapping[str, Any], score: str) -> list[str]:
    subject = subject_of(table, parameters)
    if (standing := standing_of(subject, table, parameters)) is not None:
        return [*sentences.verdict(standing), *_of_the_best_rival(table, standing)]
    best = _best(table)
    reference = _name(table.iloc[1])
    n_scored = round(parameters["n_rows"] * parameters.get("share_scored", 1))
    if not gains_beyond_noise(best["gain"], best["gain_se"], max(n_scored, 1)):
        return [
            "No encoder predicts clearly better than leaving these features out.",
            "Either they add nothing on held-out rows, or the rows are too few to show it.",
            *_of_copies(parameters),
        ]
    if table["retained"].isna().all():
        return [
            f"The best encoder is {_name(best)}, which adds {best['gain']:.3g} to {score} on held-out rows.",
            f"With {reference}, these features add nothing beyond noise.",
        ]
    if len(table) == 2:
        return [f"With {reference}, these features add {best['gain']:.3f} to {score} on held-out rows."]
    other = _best(table.iloc[2:]) if subject is None else subject
    return [f"On held-out rows, {_name(other)} keeps {other['retained']:z.0%} of what {reference} adds to {score}."]


def _of_copies(parameters: Mapping[str, Any]) -> list[str]:
    if "times_repeated" not in parameters:
        return []
    return [f"Every row is repeated {parameters['times_repeated']} times, so its copies were held out together."]


def _best(rows: pd.DataFrame) -> pd.Series:
    return rows.iloc[int(rows["test_score"].argmax())]


def _name(row: pd.Series) -> str:
    return "your encoder" if row.name == OWN_ROW else printable(str(row.name))


def _of_the_best_rival(table: pd.DataFrame, standing: Standing) -> list[str]:
    fitting = table.iloc[1:][table["n_columns"].iloc[1:] <= standing.n_columns]
    best = _best(fitting)
    loss = 1 - best["retained"]
    if standing.share.low <= 0 or loss > standing.gain_lost - TOLERABLE_LOSS:
        return []
    width = counted(standing.n_columns, "column")
    return [f"Of the compared encoders that fit in {width}, {_name(best)} loses least: {sentences.about(loss)}."]
