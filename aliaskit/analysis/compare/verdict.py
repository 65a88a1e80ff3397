"""What a comparison shows: a decision made on its figures, and then the words for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import pandas as pd

from aliaskit.analysis.compare.names import HASHES, NOISE, OWN_ROW, is_beyond_noise
from aliaskit.analysis.compare.remedies import Remedies
from aliaskit.analysis.records import Advice
from aliaskit.base.wording import counted, percent, printable

_LITTLE_LOST = 0.98  # A hash that keeps this much is not worth changing.
_MANY_MISSING = 0.01
_SURELY_KEPT = 0.95  # No loss is claimed to be small unless the interval lies above this.


class Kind(Enum):
    NO_GAIN = auto()  # No encoder gains beyond noise.
    REFERENCE_FAILS = auto()  # Some encoder gains, and the reference does not.
    REFERENCE_ONLY = auto()
    UNCLEAR = auto()  # The interval holds both no loss and a loss that matters.
    NO_DIFFERENCE = auto()
    BETTER = auto()
    SMALL_LOSS = auto()
    LOSS = auto()


@dataclass(frozen=True)
class Decision:
    """`subject` is the row that is judged, and `rival` the one to use instead."""

    kind: Kind
    subject: pd.Series
    reference: pd.Series
    is_hash: bool = False
    rival: pd.Series | None = None
    rows_unwritten: float = 0.0  # The share with a missing value that the hash skips, if that could explain a loss.


def decide(table: pd.DataFrame, parameters: Mapping[str, Any]) -> Decision:
    reference = table.iloc[1]
    if table["retained"].isna().all():
        best = _best(table)
        has_gain = is_beyond_noise(best["gain"], best["gain_se"], parameters["n_rows"])
        return Decision(Kind.REFERENCE_FAILS if has_gain else Kind.NO_GAIN, best, reference)
    if len(table) == 2:
        return Decision(Kind.REFERENCE_ONLY, reference, reference)
    others = table.iloc[2:]
    subject = _subject(others, parameters.get("subject"))
    is_hash = subject.name in HASHES or (subject.name == OWN_ROW and parameters.get("encoder_is_hash", False))
    kind = _kind_of(subject, reference)
    if kind is not Kind.LOSS or not is_hash or reference.name != "one-hot":
        return Decision(kind, subject, reference, is_hash)
    rival = _rival(others, subject, reference, Remedies(parameters))
    unwritten = parameters.get("rows_unwritten", 0.0)
    return Decision(kind, subject, reference, is_hash, rival, unwritten if unwritten >= _MANY_MISSING else 0.0)


def _best(rows: pd.DataFrame) -> pd.Series:
    return rows.iloc[int(rows["test_score"].argmax())]


def _subject(rows: pd.DataFrame, wanted: str | None) -> pd.Series:
    """The user's own design, or else the better hash, at its largest width. Failing those, the best encoder."""
    for names in ([wanted], HASHES):
        found = rows[rows.index.isin(names)]
        if len(found):
            return _best(found[found["n_columns"] == found["n_columns"].max()])
    return _best(rows)


def _kind_of(row: pd.Series, reference: pd.Series) -> Kind:
    margin = NOISE * row["difference_se"]
    if row["difference"] > margin:
        return Kind.BETTER
    if row["difference"] < -margin:
        return Kind.SMALL_LOSS if row["retained"] >= _LITTLE_LOST else Kind.LOSS
    return Kind.NO_DIFFERENCE if row["retained"] - _doubt(row, reference) >= _SURELY_KEPT else Kind.UNCLEAR


def _doubt(row: pd.Series, reference: pd.Series) -> float:
    """Half the interval for `retained`. It holds 1 whenever the difference is within noise."""
    return float(NOISE * max(row["retained_se"], row["difference_se"] / reference["gain"]))


def _rival(rows: pd.DataFrame, subject: pd.Series, reference: pd.Series, remedies: Remedies) -> pd.Series:
    """One-hot if it fits the width, since nothing is simpler. Else the best that does fit and beats the hash."""
    if reference["n_columns"] <= subject["n_columns"]:
        return reference
    is_usable = rows.index.isin(remedies.names) & (rows["n_columns"] <= subject["n_columns"])
    better = rows[is_usable & (rows["test_score"] > subject["test_score"])]
    return _best(better) if len(better) else reference


def sentence(decision: Decision, score: str) -> str:
    subject = decision.subject
    name = _name(decision)
    reference = printable(str(decision.reference.name))
    keeps = f"{name} keeps {_kept(subject)}"
    of_gain = f"of what {reference} gains on held-out rows"
    match decision.kind:
        case Kind.NO_GAIN:
            return (
                "No difference can be shown: no encoder gains beyond noise over leaving these features out, so there "
                "is no signal for held-out rows, or too little data to tell."
            )
        case Kind.REFERENCE_FAILS:
            return (
                f"The best encoder is {name}, which gains {subject['gain']:.3g} in held-out {score}; {reference} "
                "gains nothing beyond noise."
            )
        case Kind.REFERENCE_ONLY:
            return f"{reference} gains {subject['gain']:.3f} in held-out {score} over leaving the features out."
        case Kind.UNCLEAR:
            return f"There is too little data to tell: {keeps}{_give_or_take(decision)} {of_gain}."
        case Kind.NO_DIFFERENCE:
            return f"No difference beyond noise: {keeps}{_give_or_take(decision)} {of_gain}."
        case _ if not decision.is_hash:
            return f"On held-out rows, {keeps} of what {reference} gains."
        case Kind.BETTER:
            return f"Hashing costs nothing here: {keeps} {of_gain}."
        case Kind.SMALL_LOSS:
            return f"Hashing costs little: {keeps} {of_gain}."
    width = counted(subject["n_columns"], "column")
    outcome = f"keeps {_kept(subject)} {of_gain}{_alternative(decision)}"
    if decision.rows_unwritten:
        skips = f"skips a missing value in {percent(decision.rows_unwritten)} of rows"
        return f"Do not hash like this: at {width}, hashing {skips} and {outcome}."
    return f"Do not hash: at {width}, hashing {outcome}."


def _name(decision: Decision) -> str:
    if decision.is_hash:
        return f"hashing at {counted(decision.subject['n_columns'], 'column')}"
    return "your encoder" if decision.subject.name == OWN_ROW else printable(str(decision.subject.name))


def _give_or_take(decision: Decision) -> str:
    doubt = _doubt(decision.subject, decision.reference)
    return f" (give or take {_share(doubt)})" if doubt >= 0.001 else ""


def _alternative(decision: Decision) -> str:
    rival = decision.rival
    if rival is None:
        return ""
    if rival.name == "one-hot":
        return f", while one-hot takes {counted(rival['n_columns'], 'column')}"
    return f", while {rival.name} keeps {_kept(rival)} in {counted(rival['columns_used'], 'column')}"


def _kept(row: pd.Series) -> str:
    return _share(row["retained"])


def _share(share: float) -> str:
    return percent(share) if 0 <= share <= 1 else f"{share:.0%}"


def advice(decision: Decision, parameters: Mapping[str, Any]) -> list[Advice]:
    if decision.rival is None:
        return []
    remedies = Remedies(parameters)
    width = int(decision.subject["n_columns"])
    steps = [remedies.switch_to(decision.rival, width)]
    if decision.rows_unwritten:
        steps.append(remedies.hash_missing_values(width))
    return steps
