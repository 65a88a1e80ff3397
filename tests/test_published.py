"""Quick, seeded runs of the published demonstrations."""

import pytest

from simulations import published


def figures(rows):
    return {name: ours for name, ours, _ in rows}


@pytest.mark.parametrize(
    ("study", "tolerance"),
    [
        (published.book, 0),
        (published.occupancy, 12),
        (published.ordinal_codes, 0.03),
        (published.curves, 0.03),
        (published.cancellation_and_swamping, 1e-9),
    ],
)
def test_our_figures_are_near_the_published_ones(study, tolerance):
    rows = list(study())
    assert [ours for _, ours, _ in rows] == pytest.approx([theirs for _, _, theirs in rows], abs=tolerance)


def test_tfidf():
    assert min(figures(published.tfidf()).values()) >= 12


def test_only_a_leaky_encoding_leaks():
    found = figures(published.target_leakage(20))
    assert found["leaky: train"] - found["absent: train"] > 0.05 < found["absent: test"] - found["leaky: test"]
    for name in ("cross-fitted", "effect-aware"):
        for part in ("train", "test"):
            assert found[f"{name}: {part}"] == pytest.approx(found[f"absent: {part}"], abs=0.01)
