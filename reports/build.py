"""Rebuild the example reports.  python -m reports.build"""

from pathlib import Path

import aliaskit as ak
from simulations import datasets


def main() -> None:
    folder = Path(__file__).parent
    print(ak.write_report(folder / "collision-curves.html", ak.collision_curves()))

    towns = ak.audit(datasets.BOOK_TOWNS, "where_town", encoder=ak.HashEncoder(16, "r-featurehashing", signed=True))
    print(ak.write_report(folder / "book-towns.html", towns))

    ratings, encoder = datasets.load("InstEval").frame, ak.HashEncoder(4096)
    results = (
        ak.audit(ratings, ["s", "d"], encoder=encoder),
        ak.effects(ratings, ["s", "d"], y="y", encoder=encoder, covariates=["service"]),
        ak.compare(ratings, ["s", "d"], y="y", n_columns=4096, covariates=["service"]),
    )
    print(ak.write_report(folder / "insteval.html", *results))


if __name__ == "__main__":
    main()
