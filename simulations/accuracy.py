"""Measured and forecast `gain_lost` against `compare`, on real designs.  python -m simulations.accuracy

Prints the tables of docs/accuracy.md. Nearly all of the time goes to `compare`, so --cache keeps its figures.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import aliaskit as ak
from simulations.designs import DESIGNS, RealDesign

EFFECT_AWARE_WIDTH = 256
N_SHUFFLES = 20


def cases(design: RealDesign) -> list[tuple[str, int]]:
    """The design's own hash at its four widths, and the learned encoders, which do not take numeric features."""
    hashed = [("hash", width) for width in design.widths]
    if "numeric" in design.hashing:
        return hashed
    narrowest = design.widths[0]
    learned = [("frequency-aware", width) for width in (max(narrowest // 8, 32), narrowest)]
    if "weights" in design.model:  # An audit fits that encoder with the weights, and compare fits it without them.
        learned = []
    return [*hashed, *learned, ("effect-aware", EFFECT_AWARE_WIDTH)]


def true_losses(design: RealDesign) -> pd.DataFrame:
    """One minus `retained` in `compare`, for each case."""
    own = {f"{kind} {width}": _encoder(design, kind, width) for kind, width in cases(design) if kind != "effect-aware"}
    built_in = {kind: kind for kind, _ in cases(design) if kind == "effect-aware"}
    table = ak.compare(
        design.frame,
        design.features,
        "y",
        n_columns=EFFECT_AWARE_WIDTH,
        encoders={"one-hot": "one-hot", **built_in, **own},
        **design.hashing,
        **design.model,
    ).table
    rows = [
        (kind, width, 1 - table["retained"][kind if kind in built_in else f"{kind} {width}"])
        for kind, width in cases(design)
    ]
    return pd.DataFrame(rows, columns=["encoder", "width", "truth"])


def estimates(design: RealDesign) -> pd.DataFrame:
    """The measured loss with its standard error, and the forecast, for each case."""
    rows = []
    for kind, width in cases(design):
        encoder = _encoder(design, kind, width)
        measured = ak.audit(design.frame, design.features, encoder=encoder, y="y", **design.model).summary
        forecast = None
        if kind != "effect-aware":
            weights = design.model.get("weights")
            forecast = ak.audit(design.frame, design.features, encoder=encoder, weights=weights).summary["gain_lost"]
        rows.append([measured["gain_lost"], measured["gain_lost_se"], forecast])
    return pd.DataFrame(rows, columns=["measured", "se", "forecast"], dtype=float)


def _encoder(design: RealDesign, kind: str, width: int) -> object:
    plan = {name: value for name, value in design.hashing.items() if name in ("crosses", "split")}
    learned = {"frequency-aware": ak.FrequencyAwareEncoder, "effect-aware": ak.EffectAwareEncoder}
    return design.encoder(width) if kind == "hash" else learned[kind](width, **plan)


def false_alarms(design: RealDesign) -> int:
    """In how many shuffles of the features against the rest of each row one-hot is said to gain."""
    rng = np.random.default_rng(0)
    n_alarms = 0
    for _ in range(N_SHUFFLES):
        features = design.frame[design.features].sample(frac=1, random_state=rng).reset_index(drop=True)
        shuffled = design.frame.drop(columns=design.features).join(features)
        audit = ak.audit(shuffled, design.features, encoder=design.encoder(1024), y="y", **design.model)
        n_alarms += audit.parameters["gain_lost"] == "measured"
    return n_alarms


def study(designs: Sequence[RealDesign], cache: Path | None = None) -> pd.DataFrame:
    found = []
    for design in designs:
        stored = cache and cache / f"{design.name}.csv"
        truth = pd.read_csv(stored) if stored and stored.exists() else true_losses(design)
        if stored:
            truth.to_csv(stored, index=False)
        found.append(truth.join(estimates(design)).assign(design=design.name, held_out=design.is_held_out))
    return pd.concat(found, ignore_index=True)


def misses(results: pd.DataFrame) -> pd.DataFrame:
    """The mean and the largest absolute error, in points."""
    hashed = results[results["encoder"] == "hash"]
    groups = {
        "Hashing, all designs": hashed,
        "Hashing, designs used to choose the methods": hashed[~hashed["held_out"]],
        "Hashing, held-out designs": hashed[hashed["held_out"]],
        "Frequency-aware": results[results["encoder"] == "frequency-aware"],
        "Effect-aware": results[results["encoder"] == "effect-aware"],
    }
    rows = {}
    for name, group in groups.items():
        errors = 100 * group[["measured", "forecast"]].sub(group["truth"], axis=0).abs()
        rows[name] = [len(group), *errors.agg(["mean", "max"]).to_numpy().T.ravel()]
    columns = ["Cases", "Measured: mean", "Measured: worst", "Forecast: mean", "Forecast: worst"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns)


def _markdown(first: str, table: pd.DataFrame) -> str:
    lines = [[first, *table.columns], ["---"] + ["--:"] * table.shape[1]]
    lines += [[str(name), *row] for name, row in zip(table.index, table.to_numpy().tolist(), strict=True)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder in which to keep the figures of compare")
    parser.add_argument("--skip-held-out", action="store_true", help="for use while changing a method")
    parser.add_argument("--skip-shuffles", action="store_true", help="leave out the search for false alarms")
    arguments = parser.parse_args()
    designs = [design for design in DESIGNS if not (design.is_held_out and arguments.skip_held_out)]
    results = study(designs, arguments.cache)

    summary = misses(results)
    shown = summary.map(lambda value: f"{value:.1f}".replace("nan", "")).assign(Cases=summary["Cases"].astype(str))
    print(_markdown("Encoder", shown), end="\n\n")
    hashed = results[results["encoder"] == "hash"]
    cells = [
        " / ".join(f"{round(100 * share)}" for share in row)
        for row in hashed[["truth", "measured", "forecast"]].to_numpy()
    ]
    names = [design.name + " (held out)" * design.is_held_out for design in designs]
    by_design = pd.DataFrame([cells[at : at + 4] for at in range(0, len(cells), 4)], names, ["1/8", "1/2", "2", "8"])
    print(_markdown("Columns a level", by_design), end="\n\n")
    if not arguments.skip_shuffles:
        print(f"A gain is found in {sum(map(false_alarms, designs))} of {N_SHUFFLES * len(designs)} shuffles.")


if __name__ == "__main__":
    main()
