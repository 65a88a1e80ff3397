"""How much of one-hot's held-out R² each encoder keeps on real data.  python -m simulations.quality

The model is scikit-learn's Ridge, so the study does not rest on `compare`.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder

import aliaskit as ak
from aliaskit.analysis.compare.lineup import pooled_encoder
from simulations import datasets

WIDTHS = (8, 32, 128, 512, 2048)
FOUR = datasets.NAMES[:4]
ENCODERS: dict[str, Callable[[int, pd.DataFrame], Any]] = {
    "signed hash": lambda width, _: ak.HashEncoder(width),
    "binary hash": lambda width, _: ak.HashEncoder(width, signed=False),
    "pooled one-hot": lambda width, train: pooled_encoder(width, train.to_numpy()),
    "frequency-aware": lambda width, _: ak.FrequencyAwareEncoder(width),
    "effect-aware": lambda width, _: ak.EffectAwareEncoder(width),
}


def held_out_r2(name: str, make: Callable[[pd.DataFrame], Any], split: int) -> float:
    """On a 75/25 split. The ridge's penalty is chosen on a fifth of the training rows."""
    data = datasets.load(name)
    X_train, X_test, y_train, y_test = train_test_split(
        data.frame[data.features], data.frame[data.y], random_state=split
    )
    encoder = make(X_train)
    train, test = encoder.fit_transform(X_train, y_train), encoder.transform(X_test)
    inner, held, y_inner, y_held = train_test_split(train, y_train, test_size=0.2, random_state=0)
    alpha = max(
        (0.3, 1, 3, 10, 30, 100, 300, 1000),
        key=lambda alpha: Ridge(alpha).fit(inner, y_inner).score(held, y_held),
    )
    return float(Ridge(alpha).fit(train, y_train).score(test, y_test))


def retained(name: str, makers: dict[Any, Callable[[pd.DataFrame], Any]], splits: int) -> pd.DataFrame:
    """Splits by encoders: R² as a share of one-hot's on the same split."""
    one_hot = [held_out_r2(name, lambda _: OneHotEncoder(handle_unknown="ignore"), split) for split in range(splits)]
    scores = {key: [held_out_r2(name, make, split) for split in range(splits)] for key, make in makers.items()}
    return pd.DataFrame(scores).div(one_hot, axis=0)


def _fixed(encoder: Any) -> Callable[[pd.DataFrame], Any]:
    return lambda _: encoder


def at_width(kind: str, width: int) -> Callable[[pd.DataFrame], Any]:
    return lambda train: ENCODERS[kind](width, train)


def draw(curves: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(13, 3.3), layout="constrained")
    for ax, name in zip(figure.subplots(1, len(curves.columns), sharey=True), curves, strict=True):
        colours = ("#D55E00", "#E69F00", "#777777", "#0072B2", "#009E73")
        for kind, colour, marker in zip(ENCODERS, colours, "v^xso", strict=True):
            ax.semilogx(curves.loc[kind, name], marker=marker, color=colour, label=kind, markersize=4)
        ax.set(title=name, xlabel="Columns")
        ax.set_xticks(WIDTHS, [f"{width:,}" for width in WIDTHS])
        ax.minorticks_off()
        ax.axhline(1, color="#bbbbbb", linewidth=0.8, zorder=0)
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Share of one-hot's held-out R²")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--figure", type=Path, default=Path("docs/images/retained.png"))
    options = parser.parse_args()
    makers = {(kind, width): at_width(kind, width) for kind in ENCODERS for width in WIDTHS}
    curves = pd.DataFrame({name: retained(name, makers, options.splits).mean() for name in datasets.NAMES})
    print(curves.round(3).to_string())
    draw(curves, options.figure)

    narrow = curves[list(FOUR)].xs(128, level=1)
    ratio = np.exp(np.log(narrow.loc["frequency-aware"] / narrow.loc["signed hash"]).mean())
    print(f"\nAt 128 columns, frequency-aware keeps {ratio:.2f} times what signed hashing does (geometric mean).")
    print("Mean share kept:", narrow.mean(axis=1).round(3).to_dict())
    hotel = retained("hotel_rates", {"effect-aware": at_width("effect-aware", 32)}, 20)["effect-aware"]
    print(f"Effect-aware at 32 columns on hotel_rates, 20 splits: least {hotel.min():.3f}, mean {hotel.mean():.3f}")

    tails = {
        (f"{bands} bands", width): _fixed(ak.FrequencyAwareEncoder(width, n_bands=bands))
        for bands in (1, 2, 4, 8, 16)
        for width in (32, 128, 512)
    }
    tails |= {("hashed", width): _fixed(ak.FrequencyAwareEncoder(width, "hash")) for width in (32, 128, 512)}
    found = pd.DataFrame({name: retained(name, tails, options.splits).mean() for name in datasets.NAMES})
    typical = np.exp(np.log(found).mean(axis=1)).unstack(sort=False)
    print("\nTails: geometric mean over the data sets\n", typical.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
