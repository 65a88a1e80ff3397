"""Writes stored-0.2.0.pickle.gz. Run it with aliaskit 0.2.0 installed, and never with a later version."""

import gzip
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import aliaskit as ak


def rows(seed, n_rows):
    rng = np.random.default_rng(seed)
    user = rng.zipf(1.3, n_rows) % 90
    item = rng.integers(0, 25, n_rows)
    x = rng.normal(size=n_rows).round(3)
    y = (np.sin(user * 7) + np.cos(item * 3) + x + rng.normal(0, 0.5, n_rows)).round(3)
    tags = [[f"t{tag}" for tag in rng.choice(12, rng.integers(0, 4), replace=False)] for _ in range(n_rows)]
    return {
        "user": [f"u{each}" for each in user],
        "item": item.tolist(),
        "city": [[None, "Zürich", "Oslo", "Lima"][each] for each in rng.integers(0, 4, n_rows)],
        "day": [f"2024-03-0{each}" for each in rng.integers(1, 8, n_rows)],
        "flag": (rng.random(n_rows) < 0.3).tolist(),
        "half": (rng.integers(0, 6, n_rows) / 2).tolist(),
        "tags": tags,
        "joined": list(map(",".join, tags)),
        "x": x.tolist(),
        "y": y.tolist(),
        "click": (y > 0.5).astype(int).tolist(),
    }


def frame_of(columns):
    frame = pd.DataFrame(columns)
    return frame.assign(day=pd.to_datetime(frame["day"]).dt.date)


def encoders():
    plain = ["user", "item", "city"]
    designs = [
        (plain, {}),
        (["day", "flag", "half"], {}),
        (plain, {"crosses": 2}),
        (["user", "tags"], {"crosses": [("user", "tags")]}),
        (["item", "joined"], {"split": {"joined": ","}, "sparse_output": False, "dtype": np.float32}),
    ]
    for kind in (ak.HashEncoder, ak.FrequencyAwareEncoder, ak.EffectAwareEncoder):
        yield from ((kind(48, **arguments), columns) for columns, arguments in designs)
    schemes = "sklearn-string spark spark-hashingtf vw vw-all vw-dftovw r-featurehashing r-text2vec r-textrecipes"
    yield from ((ak.HashEncoder(64, scheme), plain) for scheme in schemes.split())
    yield ak.HashEncoder(64, "category-encoders"), ["user", "item"]
    yield ak.HashEncoder(64, "river", seed=3), plain
    yield ak.HashEncoder(64, "keras", salt=(1, 2), mask="Oslo"), plain
    yield ak.HashEncoder({"item": 7}, "modulo"), ["item"]
    yield ak.HashEncoder({"item": 12}, "quotient-remainder"), ["item"]
    yield ak.HashEncoder({"user": 30, "item": 9, "city": 5}, signed=False, missing="hash"), plain
    yield ak.HashEncoder(64, seed=5, per_feature=True, n_hashes=3), plain
    yield ak.HashEncoder(64, crosses=2, numeric=["x"], drop=["user"]), ["user", "item", "x"]
    yield ak.HashEncoder.from_vw("-b 8 -q ui --oaa 3"), ["user", "item"]
    yield ak.FrequencyAwareEncoder(32, tail="hash"), plain
    yield ak.FrequencyAwareEncoder(32, tail="pool", min_count=3), plain
    yield ak.FrequencyAwareEncoder(32, reserve=0.2), plain
    yield ak.EffectAwareEncoder(16, covariates=["x"], random_state=1), ["user", "item", "x"]


def stored_encoder(encoder, columns, train, later):
    unfitted = pickle.dumps(encoder)
    encoder.fit(train[columns], train["y"])
    if getattr(encoder, "reserve", 0):
        encoder.update(later[columns])
    with tempfile.TemporaryDirectory() as folder:
        text = encoder.save(Path(folder, "encoder.json")).read_bytes()
    matrix = encoder.transform(later[columns])
    return {
        "columns": columns,
        "arguments": encoder.get_params(),
        "json": text,
        "pickle": pickle.dumps(encoder),
        "unfitted": unfitted,
        "matrix": (matrix.toarray() if hasattr(matrix, "toarray") else matrix).tolist(),
        "names": encoder.get_feature_names_out().tolist(),
    }


def results(train, later):
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.feature_extraction.text import HashingVectorizer

    both = ["user", "item"]
    hasher = ak.HashEncoder(32)
    yield "forecast audit", ak.audit(train, ["user", "item", "city"], encoder=hasher)
    yield "measured audit", ak.audit(train, both, encoder=hasher, y="y", covariates=["x"])
    yield "crossed audit", ak.audit(train, both, encoder=ak.HashEncoder(64, "spark", crosses=2), y="click")
    drifted = later.assign(user="new " + later["user"])
    yield "drifted audit", ak.audit(train, both, encoder=hasher, y="y", new_data=drifted)
    yield "audit of noise", ak.audit(train, ["city"], encoder=ak.HashEncoder(2), y="y")
    yield "allocated audit", ak.audit(train, both, encoder=ak.FrequencyAwareEncoder(24), y="y")
    yield "grouped audit", ak.audit(train, both, encoder=ak.EffectAwareEncoder(12), y="y")
    yield "FeatureHasher audit", ak.audit(train, ["user"], encoder=FeatureHasher(16), y="y")
    yield "text audit", ak.audit(train, "joined", encoder=HashingVectorizer(n_features=8))
    yield "effects", ak.effects(train, both, y="y", encoder=hasher, covariates=["x"])
    yield "binomial effects", ak.effects(train, ["item"], y="click", encoder=ak.HashEncoder(8))
    yield "comparison", ak.compare(train, both, y="y", n_columns=[16, 32], covariates=["x"])
    yield "comparison of one", ak.compare(train, ["item"], y="click", encoder=ak.HashEncoder(8, "spark"))
    yield "structure", ak.alias_structure(train.assign(twice=2 * train["x"]), "x + twice + C(flag) * C(half)")
    yield "curves", ak.collision_curves(n_levels=200, repeats=2)


def main(path):
    assert ak.__version__ == "0.2.0"
    columns = rows(1, 60)
    train = frame_of(rows(0, 900))
    later = frame_of(columns)
    found = dict(results(train, later))
    audit = found["measured audit"]
    records = [audit.recommend(), audit.best_seed(5), audit.size_tables(64), audit.advice[0]]
    stored = {
        "later": columns,
        "encoders": [stored_encoder(*each, train, later) for each in encoders()],
        "results": {name: (pickle.dumps(result), result.to_dict(None)) for name, result in found.items()},
        "records": [
            (pickle.dumps(record), {name: value for name, value in vars(record).items() if name != "encoder"})
            for record in records
        ],
    }
    Path(path).write_bytes(gzip.compress(pickle.dumps(stored), mtime=0))


if __name__ == "__main__":
    main(sys.argv[1])
