"""The words of a decision. Nothing reads them back."""

import math

from aliaskit.analysis.records import TOLERABLE_LOSS, Advice, Finding, Remedy, Standing
from aliaskit.base.errors import option
from aliaskit.base.wording import counted, listing, percent, quoted

_WHERE_GROUPING_LOSES = " With a few hundred rows, or with many crosses and weak signal, TargetEncoder can do better."


def joined(first: str, second: str) -> str:
    """Two of our sentences as one. Each starts with a word of ours."""
    return f"{first.removesuffix('.')}; and {second[0].lower()}{second[1:]}"


def about(share: float) -> str:
    return "under 1%" if share < 0.01 else f"about {share:.0%}"


def exactly(share: float) -> str:
    """A measured loss, which noise can put below 0 or over 1."""
    return percent(share) if 0 <= share <= 1 else f"{share:z.1%}"


def _give_or_take(standard_error: float) -> str:
    points = 200 * standard_error
    return f"give or take {points:.{0 if points >= 1.95 else 1}f} points"


def verdict(standing: Standing) -> str:
    is_plain = standing.figures["is_unaliased"] and standing.gain_lost <= TOLERABLE_LOSS
    loss = _unaliased(standing) if is_plain else _LOSS[standing.basis](standing)
    if not standing.faults:
        return f"{loss[0].upper()}{loss[1:]}."
    return f"{fault(standing.faults[0])}; on the audited rows, {loss}."


def fault(finding: Finding) -> str:
    """The clause that leads a verdict."""
    found = finding.figures
    feature = quoted(found["feature"])
    if finding.kind == "writes NaN":
        return (
            f"FeatureHasher cannot take the missing values of {feature}: it writes NaN or raises an error, and the "
            "model will fail"
        )
    rows = "Every new row has" if found["unseen"] == 1 else f"Of the new rows, {percent(found['unseen'])} have"
    if found["is_list"]:
        rows = f"Of the entries in new rows, {percent(found['unseen'])} have"
    return f"{rows} an unseen level of {feature}, where {about(found['expected'])} was expected"


def _subject(standing: Standing) -> str:
    return f"at {counted(standing.n_columns, 'column')}, {'hashing' if standing.is_hashed else 'this encoding'}"


def _readings(standing: Standing) -> str:
    if "layer_each" not in standing.figures:
        return ""
    return (
        f" if the features share one layer, and {about(standing.figures['layer_each'])} if each has a layer of that "
        "width, as is usual in Keras"
    )


def _measured(standing: Standing) -> str:
    loss = standing.gain_lost
    doubt = f"(measured, {_give_or_take(standing.gain_lost_se)})"
    task = f"in predicting {quoted(standing.figures['y'])}"
    if loss <= -0.005 and not _readings(standing):
        return f"{_subject(standing)} gains {-loss:.1%} more than one-hot {doubt} {task}"
    return f"{_subject(standing)} loses {exactly(loss)} {doubt} of what one-hot gains {task}{_readings(standing)}"


def _unaliased(standing: Standing) -> str:
    return f"{_subject(standing)} gives every level a column of its own, so it loses nothing to aliasing"


def _forecast(standing: Standing) -> str:
    return (
        f"{_subject(standing)} is forecast to lose {about(standing.gain_lost)} of what one-hot would gain"
        f"{_readings(standing)} (forecasts from counts miss by {100 * standing.figures['forecast_error']:.0f} points "
        f"on average, and passing {option('y')} would measure it)"
    )


def _no_gain(standing: Standing) -> str:
    found = standing.figures
    margin = 2 * found["gain_se"]
    gain = (
        f"in predicting {quoted(found['y'])} ({found['gain']:z.4f} in held-out {found['score']}, give or take "
        f"{margin:.4f})"
    )
    if found["gain"] > margin:
        return f"one-hot gains too little beside its noise {gain} to tell what share of that is lost"
    return f"even one-hot gains nothing beyond noise {gain}, so these rows show no share to lose"


def _no_repeats(standing: Standing) -> str:
    return (
        f"{_subject(standing)} leaves {percent(standing.figures['levels_aliased'])} of the levels with no column to "
        "themselves, but no level occurs twice, so the counts give no forecast of the loss"
    )


def _uses_outcome(standing: Standing) -> str:
    return f"{_subject(standing)} groups levels by the outcome on purpose, so only compare can measure its cost"


_LOSS = {
    "measured": _measured,
    "forecast": _forecast,
    "no gain": _no_gain,
    "no repeats": _no_repeats,
    "uses outcome": _uses_outcome,
}


def action(remedy: Remedy) -> str:
    """What to do, as a clause with no capital or full stop."""
    return listing([_change(change, remedy) for change in remedy.changes], most=6)


def _change(change: str, remedy: Remedy) -> str:
    found = remedy.figures
    width = counted(remedy.n_columns, "column")
    if change == "drop":
        return f"drop {listing([quoted(name) for name in found['dropped']])} (whose levels hardly ever repeat)"
    if change == "keys":
        return (
            f"switch to the scheme {quoted(found['scheme'])}"
            if "scheme" in found
            else "give each feature its own columns"
        )
    return {
        "keep": "leave the design as it is",
        "refit": "check that new rows spell their levels as the old ones did, and if so retrain on recent rows",
        "missing": "give missing values a level of their own",
        "wider": f"widen to {width}",
        "hashes": f"use three hashes in {width}, which needs HashEncoder",
        "frequency": f"give the most frequent levels their own columns, out of {remedy.n_columns:,}",
        "effect": f"group levels by their effect in at most {width}",
        "one-hot": f"give every level its own column (one-hot), {remedy.n_columns:,} with spares for new levels",
    }[change]


def _consequence(remedy: Remedy, standing: Standing) -> str:
    if remedy.kind == "refit":
        return "No encoder can give an effect to a level that the model has not seen."
    if remedy.kind == "keep":
        if standing.gain_lost > TOLERABLE_LOSS:
            return f"It goes on losing {about(standing.gain_lost)}."
        return "Audit again as new levels arrive."
    table = f"a stored table of {counted(remedy.table_levels, 'level')}" if remedy.table_levels else "no stored table"
    if "levels_aliased" in remedy.figures:
        return (
            f"That leaves {percent(remedy.figures['levels_aliased'])} aliased, and needs {table}. But if these are "
            "all your rows, and not a list of levels, they are identifiers with no signal: drop them."
        )
    rival = _WHERE_GROUPING_LOSES if remedy.kind == "effect" else ""
    if math.isnan(remedy.gain_lost):
        return f"It needs {table} and an outcome, with which compare measures its loss.{rival}"
    if remedy.kind == "one-hot":
        return f"That loses nothing, and needs {table}."
    verb = "loses" if remedy.is_measured else "is forecast to lose"
    is_rough = 2 * remedy.gain_lost_se > TOLERABLE_LOSS
    doubt = f" ({_give_or_take(remedy.gain_lost_se)})" if is_rough else ""
    return f"That {verb} {about(remedy.gain_lost)}{doubt}, and needs {table}.{rival}"


def advice(remedy: Remedy, standing: Standing, is_alternative: bool) -> Advice:
    clause = action(remedy)
    lead = f"Alternative: {clause}" if is_alternative else f"{clause[0].upper()}{clause[1:]}"
    if remedy.figures.get("in_tool"):
        lead += f" (in {standing.tool}: {remedy.figures['in_tool']})"
    return Advice(
        f"{lead}. {_consequence(remedy, standing)}",
        remedy.code,
        remedy.kind,
        remedy.n_columns,
        None if math.isnan(remedy.gain_lost) else remedy.gain_lost,
        remedy.is_measured,
        None if remedy.kind == "keep" and not standing.is_hashed else remedy.table_levels,
        is_alternative,
    )
