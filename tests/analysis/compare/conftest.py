import numpy as np
import pandas as pd
import pytest

from tests.helpers import level_effects, random_frame


@pytest.fixture
def data(rng):
    frame = random_frame(rng, 2000, (100, 10), zipf=0.5)
    return frame, level_effects(rng, frame) + rng.normal(size=2000)


@pytest.fixture
def clicks(rng):
    """An outcome that needs the cross of a and b, the list of tags, and the price."""
    n_rows = 1500
    a, b = rng.integers(12, size=n_rows), rng.integers(8, size=n_rows)
    tags = [rng.choice(30, rng.integers(4), replace=False) for _ in range(n_rows)]
    of_tag = rng.normal(size=30)
    frame = pd.DataFrame({"a": [f"a{code}" for code in a], "b": [f"b{code}" for code in b]})
    frame["tags"] = [[f"t{tag}" for tag in cell] for cell in tags]
    frame["joined"] = [",".join(cell) for cell in frame["tags"]]
    frame["valued"] = [{tag: 1.0 + at for at, tag in enumerate(cell)} for cell in frame["tags"]]
    frame["price"] = rng.normal(size=n_rows)
    from_tags = np.array([of_tag[cell].sum() for cell in tags])
    frame["y"] = rng.normal(size=(12, 8))[a, b] + from_tags + frame["price"] + rng.normal(0, 0.5, n_rows)
    return frame
