"""Is a design better once its first remedy is pasted?  python -m simulations.advice [DESIGN ...]"""

import argparse
from typing import Any

import pandas as pd

import aliaskit as ak
from simulations.designs import DESIGNS, RealDesign


def pasted(advice: ak.Advice) -> Any:
    """The encoder that the advice's code makes, with nothing imported for it."""
    names: dict[str, Any] = {}
    exec(advice.code, names)
    return names["encoder"]


def follow(design: RealDesign) -> pd.DataFrame:
    """A row for each width, with the outcome and without: the loss before and after, on held-out rows."""
    frame, features = design.frame, design.features
    cases, encoders = [], {}
    for width in design.widths:
        before = f"before {width}"
        encoders[before] = design.encoder(width)
        for outcome in ({"y": "y", **design.model}, {}):
            first = ak.audit(frame, features, encoder=design.encoder(width), **outcome).advice[0]
            after = first.code or before
            encoders[after] = pasted(first) if first.code else encoders[before]
            cases.append((width, bool(outcome), first, before, after))
    table = ak.compare(
        frame, features, "y", encoders={"": "one-hot", **encoders}, **_shared(design), **design.model
    ).table
    rows = [
        {
            "design": design.name,
            "n_columns": width,
            "with_y": with_y,
            "remedy": first.kind,
            "promised": first.gain_lost,
            "before": 1 - table.loc[before, "retained"],
            "after": 1 - table.loc[after, "retained"],
            "se": table.loc[[before, after], "retained_se"].max(),
        }
        for width, with_y, first, before, after in cases
    ]
    return pd.DataFrame(rows)


def _shared(design: RealDesign) -> dict[str, Any]:
    """The arguments that say which features one-hot has."""
    return {name: value for name, value in design.hashing.items() if name in ("crosses", "split", "numeric")}


def summarise(found: pd.DataFrame) -> pd.DataFrame:
    miss = (found["after"] - found["promised"].astype(float)).abs()
    found = found.assign(is_worse=found["after"] > found["before"] + 2 * found["se"], miss=miss)
    return found.groupby("with_y").agg(
        cases=("after", "count"),
        mean_before=("before", "mean"),
        mean_after=("after", "mean"),
        worse_beyond_noise=("is_worse", "sum"),
        mean_miss=("miss", "mean"),
        worst_miss=("miss", "max"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", help="names from simulations/designs.py; all by default")
    wanted = parser.parse_args().designs
    parts = []
    for design in DESIGNS:
        if design.name in wanted or not wanted:
            parts.append(follow(design))
            print(parts[-1].round(3).to_string(index=False, header=len(parts) == 1), flush=True)
    print(summarise(pd.concat(parts)).round(3).to_string())


if __name__ == "__main__":
    main()
