"""Put a design's standing and its remedies into words: the verdict, and the text of each advice.

A verdict is a few sentences. The first is a headline of at most 20 words, the second gives the share that is lost, and
the third says how that was found. No code reads these words back.
"""

import math
from collections.abc import Mapping
from typing import Any

from aliaskit.analysis.records import TOLERABLE_LOSS, Advice, Finding, Remedy, Standing
from aliaskit.base.errors import is_on_command_line, option
from aliaskit.base.wording import capitalised, counted, listing, percent, quoted
from aliaskit.gain_lost.shares import Share

_SMALL_LOSS = 0.05  # An interval that holds both 0 and more than twice this leaves the question open.
_FEW_GROUPS = 30
_THE_GAIN = "what these features add"


def about(share: float) -> str:
    return "under 1%" if share < 0.01 else f"about {share:.0%}"


def exactly(share: float) -> str:
    """A measured loss, which noise can put below 0 or over 1."""
    return percent(share) if 0 <= share <= 1 else f"{share:z.1%}"


def with_interval(share: Share) -> tuple[str, str]:
    """The estimate and its interval, in whole points unless the interval is narrow."""
    if not math.isfinite(share.high - share.low):
        return f"{share.gain_lost:z.0%}", "too uncertain for an interval"
    places = int(share.high - share.low < 0.01 or max(abs(share.low), abs(share.high)) < 0.05)
    estimate, low, high = (f"{value:z.{places}%}" for value in (share.gain_lost, share.low, share.high))
    return estimate, f"95% interval {low} to {high}"


def verdict(standing: Standing) -> list[str]:
    """A fault that would stop the model comes first. Drift is a matter of the data, and comes after the design."""
    if standing.figures["is_unaliased"] and standing.basis == "forecast":
        of_the_design = [_unaliased(standing)]
    else:
        of_the_design = _BY_BASIS[standing.basis](standing)
    fatal = [f"{fault(finding)}." for finding in standing.faults if finding.kind != "drift"]
    drift = [line for finding in standing.faults if finding.kind == "drift" for line in of_drift(finding.figures)]
    return [*fatal, *of_the_design, *_of_keras_layers(standing), *drift]


def fault(finding: Finding) -> str:
    feature = quoted(finding.figures["feature"])
    return f"FeatureHasher writes NaN or raises an error where {feature} is missing, so the model will fail"


def of_drift(found: Mapping[str, Any]) -> list[str]:
    """What was seen, and what to do."""
    rows = "latest rows" if found.get("is_by_time") else "new rows"
    subject = f"Of the {rows}, {percent(found['unseen'])} have a level"
    check = "" if found.get("is_by_time") else "check that levels are spelled as before, and "
    if found["is_list"]:
        subject = f"In the {rows}, {percent(found['unseen'])} of the entries are a level"
    return [
        f"{subject} of {quoted(found['feature'])} that the earlier rows lack, where {about(found['expected'])} was "
        "expected.",
        f"No encoder can help with those, so {check}retrain on recent rows.",
    ]


def _subject(standing: Standing) -> str:
    width = counted(standing.n_columns, "column")
    return f"hashing into {width}" if standing.is_hashed else f"this encoding into {width}"


def _unaliased(standing: Standing) -> str:
    return f"{capitalised(_subject(standing))} gives every level a column of its own, so nothing is lost to collisions."


def _of_keras_layers(standing: Standing) -> list[str]:
    if "layer_each" not in standing.figures or standing.basis not in ("measured", "forecast"):
        return []
    return [
        "This assumes that the features share one layer. If each has its own layer of that width, as is usual in "
        f"Keras, the loss is {about(standing.figures['layer_each'])}."
    ]


def _measured(standing: Standing) -> list[str]:
    share = standing.share
    subject = capitalised(_subject(standing))
    estimate, interval = with_interval(share)
    method = _method(standing.figures)
    if standing.figures["is_unaliased"] and abs(share.gain_lost) < 0.0005:
        return [_unaliased(standing), *method]
    if share.low <= 0 <= share.high:
        headline = f"{subject} costs little or nothing."
        if _SMALL_LOSS < share.high <= 2 * _SMALL_LOSS:
            headline = f"{subject} loses at most {share.high:.0%} of {_THE_GAIN}, and perhaps nothing."
        elif share.high > _SMALL_LOSS:
            headline = f"There are too few rows to tell whether {_subject(standing)} costs anything."
        return [headline, f"The estimated loss is {estimate} of {_THE_GAIN} ({interval}).", *method]
    change = _change_in_score(standing.figures.get("scores"))
    if share.high < 0:
        estimate, interval = with_interval(Share(-share.gain_lost, share.se, -share.high, -share.low))
        detail = f"That is better than one-hot, by {estimate} of {_THE_GAIN} under one-hot ({interval})."
        return [f"{subject} {change or 'predicts better than one-hot'}.", detail, *method]
    if not change:
        return [f"{subject} loses {estimate} of {_THE_GAIN} ({interval}).", *method]
    return [f"{subject} {change}.", f"That is {estimate} of {_THE_GAIN} ({interval}).", *method]


def _change_in_score(scores: Mapping[str, Any] | None) -> str:
    """Such as "lowers R² from 0.21 to 0.18", with enough decimals to show the change; "" if five would not."""
    if scores is None:
        return ""
    before = scores["one-hot"]
    after = scores["design"]
    for places in range(2, 6):
        if abs(after - before) >= 2 * 10**-places:
            verb = "lowers" if after < before else "raises"
            return f"{verb} {scores['name']} from {before:z.{places}f} to {after:z.{places}f}"
    return ""


def _method(found: Mapping[str, Any], lead: str = "Measured against one-hot") -> list[str]:
    """Which model was scored on which rows, and what else a reader must know to trust the figure."""
    model = found.get("model", "ridge")
    model = "a ridge model" if model == "ridge" else model
    lines = [f"{lead} with {model}, predicting {quoted(found['y'])} {_scored_rows(found)}."]
    if "n_copies" in found:
        lines.append(
            f"{counted(found['n_copies'], 'repeated row')} were left out, because a model that is scored on copies of "
            "its training rows looks better than it is."
        )
    if found.get("has_repeats"):
        lines.append(
            "Many rows repeat the features and the outcome of another. If those belong to one user or item, and the "
            f"model will meet new ones, pass {option('groups')}."
        )
    if date := found.get("date_column"):
        setting = f"--time {quoted(date)}" if is_on_command_line() else f"time={quoted(date)}"
        lines.append(f"If the model will predict later rows, pass {setting} to measure on those.")
    return [*lines, *found.get("remarks", ())]


def _scored_rows(found: Mapping[str, Any]) -> str:
    match found.get("hold_out", "shuffled"):
        case "time" if found["share_scored"] < 0.001:
            return f"on the very latest rows by {quoted(found['time'])}"
        case "time":
            return f"on the latest {percent(found['share_scored'])} of the rows by {quoted(found['time'])}"
        case "groups":
            return f"on held-out groups of {quoted(found['groups'])}"
        case "new_data":
            return f"on the rows of {option('new_data')}"
        case "folds":
            return "on the folds that you gave"
    return "on shuffled rows"


def _forecast(standing: Standing) -> list[str]:
    miss = 100 * standing.figures["forecast_error"]
    how_to_measure = [f"To measure the loss, pass the outcome as {option('y')}."]
    return [
        f"{capitalised(_subject(standing))} is forecast to lose {about(standing.gain_lost)} of {_THE_GAIN}.",
        f"This forecast uses only the counts of the levels, and such forecasts miss by {miss:.0f} points on average.",
        *how_to_measure * standing.figures.get("can_measure", True),
    ]


def _no_gain(standing: Standing) -> list[str]:
    found = standing.figures
    if found.get("is_negligible"):
        headline = "These features add almost nothing to the predictions, even with a column for each level."
        return [headline, f"So {_subject(standing)} has almost nothing to lose.", *_method(found, "Tested")]
    evidence = "events" if found.get("has_rare_events") else "rows"
    if found.get("n_groups", math.inf) < _FEW_GROUPS:
        evidence = "groups"
    lines = [
        f"There are too few {evidence} to measure what {_subject(standing)} costs.",
        "These features show no clear gain, but a gain cannot be ruled out.",
    ]
    if not math.isnan(standing.gain_lost):
        lines.append(
            f"So the advice follows a forecast from the counts, which is a loss of {about(standing.gain_lost)} of "
            "whatever the features add."
        )
    return [*lines, *_method(found, "Tested")]


def _no_repeats(standing: Standing) -> list[str]:
    aliased = percent(standing.figures["levels_aliased"])
    return [
        f"{capitalised(_subject(standing))} leaves {aliased} of the levels without a column of their own.",
        "No level occurs twice, so the counts give no forecast of what that costs.",
    ]


def _uses_outcome(standing: Standing) -> list[str]:
    remedy = "Use compare" if "y" in standing.figures else f"Pass the outcome as {option('y')}"
    return [
        "This encoder groups levels by the outcome, so this audit cannot tell what it loses.",
        f"{remedy} to measure that on rows which the encoder has not seen.",
    ]


_BY_BASIS = {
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
    if change == "keys" and "scheme" in found:
        return f"switch to the hash {quoted(found['scheme'])}"
    if change == "wider" and "tables" in found:
        tables = [f"{quoted(name)} to {counted(size, 'column')}" for name, size in found["tables"].items()]
        return f"widen the table of {listing(tables)}"
    frequent = "most frequent recent" if found.get("favours_recent") else "most frequent"
    return {
        "keep": "leave the design as it is",
        "missing": "give missing values a level of their own",
        "keys": "change the seed" if "seed" in found else "give each feature its own columns",
        "wider": f"widen to {width}",
        "hashes": f"use HashEncoder with three hashes in {width}",
        "frequency": f"give the {frequent} levels their own columns, within {width}",
        "effect": f"group the levels by their effect, in at most {width}",
        "one-hot": f"use one-hot encoding, which takes {width}",
    }[change]


def _consequence(remedy: Remedy, standing: Standing) -> str:
    if remedy.kind == "keep":
        if standing.gain_lost > TOLERABLE_LOSS:
            return f"It goes on losing {about(standing.gain_lost)} of {_THE_GAIN}."
        if standing.basis == "uses outcome":
            return "Its loss is not known, so measure that before you rely on it."
        return "Audit it again as new levels arrive."
    table = f" The encoder must store a table of {counted(remedy.table_levels, 'level')}." * bool(remedy.table_levels)
    if "levels_aliased" in remedy.figures:
        return (
            f"Then {percent(remedy.figures['levels_aliased'])} of the levels share a column. But if you passed real "
            "rows, and not a list of levels, this is an identifier with nothing to learn from, so drop it."
        )
    if remedy.kind == "one-hot":
        how = "FrequencyAwareEncoder is one-hot at this width, which has spare columns for new levels. "
        return f"{how * remedy.figures.get('is_ours', False)}Then nothing is lost.{table}"
    if remedy.is_refuted:
        return f"But with {standing.figures['model']}, that still loses {about(remedy.gain_lost)}.{table}"
    by_ridge = " That is a ridge model's figure." * (remedy.is_unconfirmed and remedy.is_measured)
    return f"{_loss_after(remedy)}{by_ridge}{table}".strip()


def _loss_after(remedy: Remedy) -> str:
    """It promises no more precision than the interval has."""
    share = remedy.share
    if math.isnan(share.gain_lost):
        return ""
    if not remedy.is_measured:
        return f"It is then forecast to lose {about(share.gain_lost)} of {_THE_GAIN}."
    if not share.high - share.low > 2 * TOLERABLE_LOSS:
        return f"It then loses {about(share.gain_lost)} of {_THE_GAIN}."
    if share.high == math.inf:
        return "There are too few rows to tell what it then loses."
    if share.low > 0:
        return f"It then loses between {share.low:.0%} and {share.high:.0%} of {_THE_GAIN} (95% interval)."
    if share.high < 0.005:
        return "It then predicts at least as well as one-hot."
    return f"It then loses at most {share.high:.0%} of {_THE_GAIN} (the top of a 95% interval)."


def advice(remedy: Remedy, standing: Standing, is_alternative: bool) -> Advice:
    clause = action(remedy)
    lead = f"Alternative: {clause}" if is_alternative else capitalised(clause)
    if remedy.figures.get("in_tool"):
        lead += f" (in {standing.tool}: {remedy.figures['in_tool']})"
    return Advice(
        f"{lead}. {_consequence(remedy, standing)}".strip(),
        remedy.code,
        remedy.kind,
        remedy.n_columns,
        None if math.isnan(remedy.gain_lost) else remedy.gain_lost,
        remedy.is_measured,
        None if remedy.kind == "keep" and not standing.is_hashed else remedy.table_levels,
        is_alternative,
    )


def left_out(standing: Standing) -> list[Advice]:
    """A last step that names the remedies which did not fit in memory, if there are any."""
    names = {
        "repair": "repairs to the hash",
        "wider": "more columns",
        "hashes": "three hashes",
        "frequency": "own columns for the most frequent levels",
        "effect": "grouping the levels by their effect",
        "one-hot": "one-hot encoding",
    }
    untried = [names.get(kind, names["repair"]) for kind in standing.figures.get("left_out", ())]
    if not untried:
        return []
    text = f"There was too little memory to try {listing(untried, 6)}. Audit fewer rows, or use a larger machine."
    return [Advice(text, is_alternative=True)]
