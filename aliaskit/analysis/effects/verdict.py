"""Put the result of `effects` into plain sentences, from its tables alone.

The covariates come first, because they are what people report. No sentence claims more than was tested: finding no
loss is called a good fit only if the upper bound of the loss is small too.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from aliaskit.analysis.effects.significance import FALSE_ALARM_RATE
from aliaskit.analysis.records import Advice
from aliaskit.base.wording import capitalised, counted, format_pair, listing, percent, printable, quoted

# A loss is shown to be small if its upper bound is within this share, and so is the move of a covariate.
SMALL_SHARE = 0.1
_MOST_MOVES = 2
_RARE = 0.1  # With events in a smaller share of the rows, it is events that a test lacks.


def covariate_sentences(shifts: pd.DataFrame, terms: pd.DataFrame) -> list[str]:
    """The largest moves lead. `shifts` has them first."""
    moved = shifts[shifts["moved"]]
    sentences = []
    for _, row in moved[:_MOST_MOVES].iterrows():
        sentences += [f"{_move(row, terms)}.", _what_to_report(row, terms)]
    if len(moved) > _MOST_MOVES:
        sentences.append(f"Also moved by more than noise: {_names(moved.index[_MOST_MOVES:])}.")
    sentences += _blank_sentences(shifts, terms)

    tested = shifts[shifts["p_value"].notna()]
    if not moved.empty:
        return sentences
    most = tested["move_high"] / tested["reference_size"]
    is_steady = most <= SMALL_SHARE
    if not is_steady.all():
        sentences += _undecided(tested[~is_steady], terms)
    if is_steady.any():
        bound = percent(max(most[is_steady].max(), 0.001))
        sentences.append(f"The encoding moves {_effect_of(tested.index[is_steady])} by at most {bound}.")
    return sentences


def large_move(shifts: pd.DataFrame, terms: pd.DataFrame) -> str:
    """One sentence on the covariate that the encoding misstates most, or "" if none is off by much."""
    large = shifts[shifts["moved"] & (shifts["move"] > SMALL_SHARE * shifts["reference_size"])]
    if len(large):
        return f"{_move(large.iloc[0], terms)}."
    if shifts["from_collisions"].any():
        return f"Collisions alone decide {_effect_of(shifts.index[shifts['from_collisions']])} in the encoded model."
    return ""


def baseline_sentences(shifts: pd.DataFrame) -> list[str]:
    return [
        f"The coefficients of {quoted(name)} are differences from its baseline, {quoted(baseline)}."
        for name, baseline in shifts["baseline"].items()
        if baseline
    ]


def _names(names: "pd.Index[str]") -> str:
    return listing([printable(name, 40) for name in names])


def _effect_of(names: "pd.Index[str]") -> str:
    return f"the effect{'s' * (len(names) > 1)} of {_names(names)}"


def _only_term(row: "pd.Series[Any]", terms: pd.DataFrame) -> "pd.Series[Any]":
    return terms[terms["belongs_to"] == row.name].iloc[0]


def _move(row: "pd.Series[Any]", terms: pd.DataFrame) -> str:
    if row["n_terms"] == 1:
        term = _only_term(row, terms)
        before, after = format_pair(term["reference"], term["encoded"])
        return f"The coefficient of {printable(str(term.name), 40)} moves from {before} to {after}"
    name = printable(str(row.name), 40)
    if row["move"] >= row["reference_size"]:
        return f"The effect of {name} moves by more than its whole size"
    return f"The effect of {name} moves by {percent(row['move'] / row['reference_size'])} of its size"


def _what_to_report(row: "pd.Series[Any]", terms: pd.DataFrame) -> str:
    term = _only_term(row, terms)
    if row["n_terms"] > 1 or pd.isna(term["reference_se"]):
        return "Report its one-hot estimate."
    value, _ = format_pair(term["reference"], term["encoded"])
    return f"Report {value}, the one-hot estimate (standard error {_rounded(term['reference_se'])})."


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _blank_sentences(shifts: pd.DataFrame, terms: pd.DataFrame) -> list[str]:
    """Covariates that one-hot cannot estimate at all."""
    sentences = []
    blank = shifts[shifts["reference_size"].isna() & (shifts["blank"] != "")]
    for name, row in blank[: _MOST_MOVES + 1].iterrows():
        sentences.append(f"The effect of {printable(str(name), 40)} cannot be estimated: {row['blank']}.")
        if row["from_collisions"] and row["n_terms"] == 1:
            value = _rounded(_only_term(row, terms)["encoded"])
            sentences.append(f"Its encoded coefficient, {value}, comes from collisions alone.")
        elif row["from_collisions"]:
            sentences.append("Its encoded coefficients come from collisions alone.")
    if len(blank) > _MOST_MOVES + 1:
        sentences.append(f"The data cannot estimate {_effect_of(blank.index[_MOST_MOVES + 1 :])} either.")
    return sentences


def _undecided(shifts: pd.DataFrame, terms: pd.DataFrame) -> list[str]:
    """Moves that are within noise, but that the data cannot show to be small."""
    row = shifts.iloc[0]
    sentences = [f"{_move(row, terms)}, but that could be noise."]
    if row["n_terms"] == 1:
        shift, low, high = map(_rounded, _only_term(row, terms)[["shift", "shift_low", "shift_high"]])
        sentences.append(f"The move is {shift} (95% interval {low} to {high}).")
    if len(shifts) > 1:
        sentences.append(f"There is too little data to tell whether the encoding moves {_effect_of(shifts.index[1:])}.")
    return sentences


def harm_sentence(n_harmful: int, n_tested: int) -> str:
    tested = counted(n_tested, "shared column")
    return f"In {n_harmful:,} of the {tested} tested, one coefficient clearly does not fit all the levels."


def whole_sentences(whole: Mapping[str, Any], n_columns_tested: int) -> list[str]:
    """For an encoding that has no harmful column."""
    if not whole["df"]:
        return ["The encoding removes nothing: it fits exactly what one-hot fits."]
    if reason := whole["withheld"]:
        return ["The encoding cannot be tested against one-hot.", f"{capitalised(reason)}."]

    p_value = "p < 0.001" if whole["p_value"] < 0.001 else f"p = {whole['p_value']:.2g}"
    most = whole["effect_lost_high"]
    bound = [f"It loses at most {percent(max(most, 0.001))} of what the levels explain (95% upper bound)."]
    if not most <= 0.99:
        bound = [] if pd.isna(most) else ["It could lose all of whatever the levels explain."]
    if whole["p_value"] < FALSE_ALARM_RATE:
        columns = "stands out" if n_columns_tested else "could be tested"
        return [f"The encoded model fits worse than one-hot ({p_value}).", *bound, f"No single column {columns}."]
    if most <= SMALL_SHARE:
        return [f"The encoded model fits about as well as one-hot ({p_value}).", *bound]
    lacking = "are too few events" if whole["n_events"] < _RARE * whole["n_rows"] else "is too little data"
    return [f"There {lacking} to tell whether the encoded model fits worse than one-hot ({p_value}).", *bound]


def advice(shifts: pd.DataFrame) -> list[Advice]:
    found = []
    if shifts["moved"].any():
        text = f"Report the one-hot estimate for {_names(shifts.index[shifts['moved']])}, not the encoded one."
        found.append(Advice(f"{text} It is under 'One-hot' in a report, and 'reference' in Python."))
    if shifts["from_collisions"].any():
        names = _names(shifts.index[shifts["from_collisions"]])
        text = f"Do not report the encoded coefficient of {names}: another encoding would give another number."
        found.append(Advice(text))
    return found
