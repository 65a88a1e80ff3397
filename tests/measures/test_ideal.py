import itertools
from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy.stats import hypergeom

import aliaskit as ak
from aliaskit.measures import resampling
from aliaskit.measures.ideal import Spectrum, expected_tallies


def test_chance_is_not_a_bug():
    found = ak.expected_aliasing(100, 1024, signed=True)
    assert found["columns_used"] == pytest.approx(95.317, abs=5e-4)
    assert found["levels_aliased"] == pytest.approx(0.0922, abs=5e-5)
    assert found["levels_identical"] == pytest.approx(0.0472, abs=5e-5)


def test_the_three_denominators():
    found = ak.expected_aliasing(10_000, 10_000)
    assert [round(found[name], 3) for name in ("levels_aliased", "columns_shared", "signal_lost")] == [
        0.632,
        0.418,
        0.368,
    ]


@pytest.mark.parametrize(("k", "m"), list(itertools.product([2, 10, 10**4, 2 * 10**7, 10**9], [2, 1000, 10**6, 2**31])))
def test_closed_forms_keep_their_digits(k, m):
    with localcontext(prec=80):
        miss = 1 - 1 / Decimal(m)
        used, alone = m * (1 - miss**k), k * miss ** (k - 1)
        exact = {
            "columns_used": used,
            "levels_aliased": 1 - alone / k,
            "columns_shared": 1 - alone / used,
            "signal_lost": 1 - used / k,
        }
    found = ak.expected_aliasing(k, m)
    for name, value in exact.items():
        assert found[name] == pytest.approx(float(value), rel=1e-11, abs=0), name


def test_columns_needed_inverts_the_closed_forms():
    assert ak.columns_needed(100, max_levels_aliased=0.05) == 1931
    assert ak.columns_needed(1, 0.0) == 1
    for name in ("signal_lost", "rows_aliased", "levels_identical"):
        width = ak.columns_needed(10**9, signed=True, **{f"max_{name}": 0.01})
        assert (
            ak.expected_aliasing(10**9, width, True)[name] <= 0.01 < ak.expected_aliasing(10**9, width - 1, True)[name]
        )
    with pytest.raises(ak.InputError, match="No width"):
        ak.columns_needed(2, 0.0)
    with pytest.raises(ak.InputError, match="from 0 to 1; got 5"):
        ak.columns_needed(100, 5)


@pytest.mark.parametrize("m", [1, 2, 3])
def test_expected_loss_equals_the_mean_over_every_assignment(m):
    counts = np.array([1000.0, 7, 7, 2, 1, 30])
    losses = []
    for column in itertools.product(range(m), repeat=len(counts)):
        losses.append(counts * (1 - counts / np.bincount(column, counts)[list(column)]))
    by_feature, pooled = expected_tallies([Spectrum.of(counts[:4]), Spectrum.of(counts[4:])], m, False)
    exact = np.mean(losses, axis=0)
    assert [tally.weight_lost for tally in by_feature] == pytest.approx([exact[:4].sum(), exact[4:].sum()], rel=1e-9)
    assert pooled.weight_lost == pytest.approx(exact.sum(), rel=1e-9)


def test_binning_many_weights_changes_nothing_that_shows(rng):
    weights = rng.pareto(1.2, 20_000) + 1
    binned = expected_tallies([Spectrum.of(weights)], 4096, False)[1]
    exact = expected_tallies([Spectrum(weights, np.ones(len(weights)))], 4096, False)[1]
    assert binned.weight_lost == pytest.approx(exact.weight_lost, rel=1e-6)


def test_chances_of_an_all_zero_column():
    counts = np.array([1, 2, 5, 40])
    exact = [0.6 * hypergeom.pmf(n, 103, n, 21) + 0.4 * hypergeom.pmf(n, 103, n, 20) for n in counts]
    assert resampling.chance_zero_in_fold(counts, 103, 5) == pytest.approx(exact)
    assert resampling.chance_zero_in_bootstrap(counts, 103) == pytest.approx((1 - counts / 103) ** 103)
    assert resampling.frequency_ratio(np.array([10, 600, 1000]), np.array([0, 390, 0]), 1000).tolist() == [
        99,
        600 / 390,
        np.inf,
    ]
