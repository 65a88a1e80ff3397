"""What a page shows of each kind of result."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.audit.unseen import UNSEEN
from aliaskit.analysis.design import Design
from aliaskit.base.types import Array
from aliaskit.base.wording import counted, level_text, listing, percent, printable
from aliaskit.io.covariates import is_spline_term
from aliaskit.reporting import figures
from aliaskit.reporting.parts import Chart, Panel
from aliaskit.reporting.structure import structure_panels
from aliaskit.reporting.tables import biased_levels, grid, main_grid

_SIGNS = (
    "A signed hash gives each level +1 or −1. Two levels with opposite signs in one column are no longer identical, "
    "but they still have one coefficient: the model must now give them opposite effects instead of equal ones. "
    "So fewer levels are identical, while the share aliased and the signal lost stay as they were."
)


def _curves(curves: Any) -> Iterator[Panel]:
    text = (
        f"Each of {counted(curves.repeats, 'repeat')} draws {curves.n_levels:,} distinct random keys of "
        f"{counted(curves.key_length, 'character')} and hashes them with MurmurHash3, as scikit-learn does. "
        "This repeats the experiment of Kuhn and Johnson (Feature Engineering and Selection, 2019, section 5.2), "
        "which states neither its widths nor its denominator. Points are simulated, and lines are the theory for "
        "an ideal hash."
    )
    charts = [
        Chart(figures.collision_curves, "Binary and signed collisions against width."),
        Chart(figures.simulated_loss, "The signal that sharing is expected to cost."),
    ]
    yield Panel("Collisions against width", text, charts=charts, grids=[main_grid(curves)])
    yield Panel("Why signs do not remove aliasing", _SIGNS)


def _stack(design: Design, members: Array) -> dict[str, Any]:
    levels, shown = design.levels, members[:6]
    parts = [
        {
            "level": level_text(levels.text_at(np.array([level]))[0].as_py(), 40),
            "feature": printable(levels.names[levels.feature_index[level]], 24),
            "sign": "−" if design.assignment.sign[level] < 0 else "+",
            "share": float(design.sharing.column_share[level]),
        }
        for level in shown
    ]
    rest = {"n_levels": len(members) - len(shown), "share": max(1 - float(design.sharing.column_share[shown].sum()), 0)}
    column = int(design.assignment.column[members[0]])
    return {"column": column, "count": int(levels.count[members].sum()), "parts": parts, "rest": rest}


def _member_names(design: Design, members: Array) -> str:
    return listing([design.levels.phrase(level) for level in members[:3]], 3, len(members))


def _audit(audit: Any) -> Iterator[Panel]:
    design, found = audit.design, audit.summary
    yield Panel("Findings", bullets=audit.findings, grids=[main_grid(audit)])
    charts = [
        Chart(
            figures.loss_against_width,
            "The worst feature. No way of giving each level one column goes below the floor.",
        ),
        Chart(figures.signs, "Signs make fewer levels identical. They leave just as many aliased."),
    ]
    yield Panel("What width and signs buy", _SIGNS, charts=charts)

    costliest = design.costliest(15)
    if costliest:
        text = (
            "Each bar is one column, split by its levels' shares of its rows. They all get one coefficient, times "
            "their sign, and it mostly reflects the widest part."
        )
        yield Panel("Who shares a column", text, stacks=[_stack(design, members) for members in costliest[:8]])
    total = design.pooled_tally.weight_lost
    worst = pd.DataFrame(
        [
            (
                design.assignment.column[members[0]],
                len(members),
                design.levels.count[members].sum(),
                design.sharing.lost[members].sum() / total,
                _member_names(design, members),
            )
            for members in costliest
        ],
        columns=["column", "n_levels", "count", "part_of_loss", "members"],
    )
    n_shared = max(design.pooled_tally.columns_shared, len(worst))
    text = "The columns that lose most signal." if costliest else "No level shares a column."
    yield Panel("The worst collisions", text, grids=[grid(worst, list(worst.columns), total=n_shared)], has_search=True)

    columns = audit.columns
    fragile = columns[columns["p_zero_bootstrap"] >= 0.01].sort_values("count", kind="stable")
    text = (
        f"{columns['near_zero_variance'].sum():,} of the {counted(len(columns), 'occupied column')} have near-zero "
        f"variance: their commonest value is over {audit.parameters['frequency_ratio']:g} times as frequent as the "
        "next. That is normal in a wide design. What matters is whether resampling can leave a column all zero: "
        f"{len(fragile):,} have a chance of 1% or more in a bootstrap sample, and they hold "
        f"{percent(fragile['count'].sum() / design.levels.count.sum())} of the values."
        + " These chances are approximate: a row writes to several columns."
        * bool(columns["approximate"].any())
    )
    chances = grid(fragile, ["column", "n_levels", "count", "p_zero_cv", "p_zero_bootstrap"], 5)
    yield Panel("Columns that can vanish", text, grids=[chances])
    text = (
        "A level that training never saw still gets a column. If that column is occupied, the level inherits its "
        f"coefficient. New levels make up {percent(found['unseen_rows'])} of later values "
        f"({audit.parameters['unseen']})."
    )
    yield Panel("Unseen levels", text, grids=[grid(audit.features, ["feature", *UNSEEN], 50)])


def _plotted(terms: Iterable[str]) -> list[str]:
    return [term for term in terms if not is_spline_term(term)][:4]


def _effects(effects: Any) -> Iterator[Panel]:
    found, covariates = effects.summary, effects.covariates
    text = (
        f"The same {counted(found['n_rows'], 'row')} were fitted twice ({found['family']}): on the encoded columns, "
        f"and with a column for every level (one-hot). The encoding removes {found['rank_lost']:,} of one-hot's "
        f"{found['rank_reference']:,} free coefficients."
    )
    if not found["withheld"]:
        p_value = "p < 0.001" if found["p_value"] < 0.001 else f"p = {found['p_value']:.3f}"
        text += f" Test of the encoded model against one-hot ({found['test']}): {found['statistic']:,.2f}, {p_value}."
    shown = _plotted(covariates.query("estimable").index)
    caption = "Both fits use the same rows, so a shift can be real even where the intervals overlap."
    charts = [Chart(partial(figures.covariate_shift, name=name), caption, 1.5) for name in shown]
    grids = [main_grid(effects)] if len(covariates) else []
    yield Panel("What the encoding does to coefficients", text, effects.notes, charts, grids=grids)

    levels = effects.levels
    text = (
        "One-hot is noisy too, so a level counts as biased only when its gap is beyond noise. Of "
        f"{counted(len(levels), 'level')}, {levels['biased'].sum():,} are biased and {levels['sign_flipped'].sum():,} "
        "get an effect of the wrong sign."
    )
    caption = "The most frequent levels, up to 600. On the diagonal, the encoding changes nothing."
    charts = [Chart(figures.level_effects, caption)] if levels["estimable"].any() else []
    yield Panel("Encoded against one-hot effects", text, charts=charts, grids=[biased_levels(effects, 10)])

    harmful = effects.columns.query("harmful").sort_values(
        ["p_value", "statistic"], ascending=[True, False], kind="stable"
    )
    top, design = harmful[:10], effects.design
    first_levels = [int(np.argmax(design.assignment.column == column)) for column in top["column"]]
    top = top.assign(
        members=[_member_names(design, design.members(level)) for level in first_levels],
        pattern=np.select([top["swamping"], top["cancellation"]], ["swamping", "cancellation"], ""),
    )
    text = (
        f"{found['columns_harmful']:,} of the {counted(found['columns_tested'], 'column')} that could be tested hold "
        "levels whose effects clearly differ, at a false-discovery rate of 5%. In cancellation, opposite effects "
        "average out. In swamping, a frequent level's effect replaces a rare one's."
    )
    columns = ["column", "coefficient", "q_value", "pattern", "members"]
    yield Panel("Harmful collisions", text, grids=[grid(top, columns, total=len(harmful))], has_search=True)


def _comparison(comparison: Any) -> Iterator[Panel]:
    found, given = comparison.summary, comparison.parameters
    text = (
        f"One {found['family']} model ({given['model']}) was trained on each encoding and scored on rows it had not "
        f"seen ({given['cv']}). The score is {found['score']}. Gain kept is the share of what "
        f"{printable(found['reference'])} gains over leaving the features out (none)."
        + f" {found['n_dropped']:,} rows with a missing outcome or covariate were dropped."
        * bool(found["n_dropped"])
    )
    charts = [Chart(figures.encoder_scores, "Higher is better.")]
    covariates, height = comparison.covariates, max(3.6, 0.2 * len(comparison.table))
    caption = (
        "From the predictive model, whose penalty leaves some confounding in even under one-hot. Encoders that use "
        "the outcome can absorb part of a covariate's effect."
    )
    for name in _plotted(covariates.dropna(subset="coefficient").index.unique("covariate")):
        charts.append(Chart(partial(figures.covariate_by_encoder, name=name), caption, height))
    grids = [
        main_grid(comparison),
        grid(covariates, ["encoder", "covariate", "n_columns", "coefficient", "se", "shift"], 40),
    ]
    yield Panel("Encoders compared", text, charts=charts, grids=grids)


# In the order of a page.
PANELS: dict[str, Callable[[Any], Iterator[Panel]]] = {
    "audit": _audit,
    "effects": _effects,
    "comparison": _comparison,
    "structure": structure_panels,
    "curves": _curves,
}
