"""Today's tables and alias weights, from what a result of `effects` held in aliaskit 0.1."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from aliaskit.analysis.design import Design
from aliaskit.analysis.effects.alias_weights import AliasWeights
from aliaskit.analysis.effects.covariate_tables import CURVE_COLUMNS
from aliaskit.analysis.effects.significance import is_discovery, margin, q_values
from aliaskit.analysis.effects.two_fits import Layout
from aliaskit.data.response import Response
from aliaskit.data.rows import Cells, Rows
from aliaskit.models.contrasts import column_centring


def tables_from_0_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """0.1 did not record which covariate a term belongs to, so each term stands as a covariate of its own."""
    terms = old["covariates"].assign(belongs_to=old["covariates"].index, kind="numeric", errors="classical")
    for name in ("encoded", "reference", "shift"):
        reach = margin(terms[f"{name}_se"].to_numpy(), np.array(np.inf))
        terms[f"{name}_low"] = terms[name] - reach
        terms[f"{name}_high"] = terms[name] + reach
    p_value = terms["p_value"].to_numpy()
    shifts = terms[["kind"]].assign(
        n_terms=1,
        reference_size=terms["reference"].abs(),
        encoded_size=terms["encoded"].abs(),
        move=terms["shift"].abs(),
        move_high=np.maximum(terms["shift_low"].abs(), terms["shift_high"].abs()),
        p_value=p_value,
        q_value=q_values(p_value),
        moved=is_discovery(p_value),
        from_collisions=terms["reference"].isna() & terms["encoded"].notna(),
        errors="classical",
        blank=np.where(terms["estimable"], "", "it adds up from the levels and other covariates"),
    )
    added: dict[str, Any] = dict.fromkeys(["n_events", "effect_lost", "effect_lost_high"], np.nan)
    added |= {"errors": "classical", "n_set_aside": 0}
    return {
        **old,
        "summary": old["summary"] | added | {"levels_biased": int(old["levels"]["biased"].sum())},
        "covariates": terms,
        "shifts": shifts.sort_values("moved", ascending=False, kind="stable"),
        "curves": pd.DataFrame(columns=list(CURVE_COLUMNS)),
    }


def alias_weights_from_0_1(old: Mapping[str, Any], design_state: Mapping[str, Any]) -> AliasWeights:
    design = Design.from_state(design_state)
    side = vars(old["_side"])
    rows = Rows(design.levels, tuple(map(Cells, vars(side["rows"])["codes"])))
    layout = Layout.of(design, rows, Response(np.zeros(design.levels.n_rows), "gaussian"))
    own = sparse.eye_array(len(layout.columns))
    to_columns = sparse.csr_array(sparse.hstack([own, layout.offset_columns()], "csr"))
    to_levels = layout.assignment @ to_columns
    padding = sparse.csr_array((len(layout.columns), side["x"].shape[1]))
    return AliasWeights(
        layout.z,
        to_levels,
        sparse.csr_array((design.levels.n_rows, 0)),
        side["x"],
        old["_weights"],
        layout.mass,
        sparse.csr_array(old["_terms"].T),
        sparse.csr_array(sparse.hstack([to_columns, padding], "csr")),
        *column_centring(layout.assignment, layout.membership, layout.mass),
        old["_tables"]["summary"]["penalty"],
        old["_term_penalty"],
    )
