"""The package in the places where people run it: threads, forks, read-only installs."""

import multiprocessing
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import aliaskit as ak
from tests.helpers import ROOT, level_effects, python, random_frame


def main_job(_=None):
    rng = np.random.default_rng(0)
    frame = random_frame(rng, 150_000)
    y = level_effects(rng, frame) + rng.normal(size=len(frame))
    return (
        ak.collision_curves(3000, repeats=4).to_dict(),
        ak.HashEncoder().fit_transform(frame).indices.tobytes(),
        ak.EffectAwareEncoder().fit_transform(frame, y).indices.tobytes(),
        ak.audit(frame, encoder=ak.HashEncoder(64)).best_seed(20).seed,
    )


def test_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(main_job, range(4))) == [main_job()] * 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork():
    expected = main_job()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(main_job).get(timeout=120) == expected


def test_from_an_install_where_no_cache_can_be_written(tmp_path):
    # A file in the place of each cache folder stops root too.
    shutil.copytree(ROOT / "aliaskit", tmp_path / "aliaskit", ignore=shutil.ignore_patterns("__pycache__"))
    for package in (tmp_path / "aliaskit").rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    run = python("-m", "aliaskit.simulate", "-o", "out.csv", cwd=tmp_path, env=os.environ | blocked)
    assert run.returncode == 0, run.stderr
    assert run.stderr.count("Compiling") == 1
    assert not list(tmp_path.rglob("*.nbi"))


def loaded_by(code):
    heavy = ("numpy", "pandas", "numba", "sklearn", "matplotlib", "duckdb")
    run = python(
        "-c", f"import sys, aliaskit as ak\n{code}\nprint(*(n for n in {heavy} if n in sys.modules))", cwd=ROOT
    )
    assert run.returncode == 0, run.stderr
    return set(run.stdout.split())


def test_a_call_imports_only_what_it_uses():
    assert loaded_by("") == set()
    assert loaded_by("ak.audit(['a', 'b']).findings") == {"numpy", "pandas"}
    assert loaded_by("ak.collision_curves(10)") == {"numpy", "pandas", "numba"}
    assert "numba" not in loaded_by("ak.HashEncoder().fit_transform(['a']); ak.FrequencyAwareEncoder().fit(['a'])")
