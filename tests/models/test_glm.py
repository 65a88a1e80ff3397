import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse

from aliaskit.io.covariates import Covariate, Terms
from aliaskit.linalg.model_matrix import Basis
from aliaskit.models import glm
from simulations.datasets import draw_outcome

PEERS = {"gaussian": sm.families.Gaussian(), "binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}


@pytest.mark.parametrize("name", PEERS)
def test_weights_offsets_and_free_indicators_equal_statsmodels(rng, name):
    family = glm.FAMILIES[name]
    frame = pd.DataFrame({"kind": rng.choice(list("abc"), 500), "x": rng.normal(size=500)})
    terms = Terms.of([Covariate.read(frame[column], None) for column in frame], 500)
    weights, offset = rng.uniform(0.1, 3, 500), rng.normal(0, 0.5, 500)
    y = draw_outcome(rng, name, offset + 0.3 * frame["x"].to_numpy())
    basis = Basis.of(terms.dense)
    model = basis.model(sparse.csr_array(rng.normal(size=(500, 2))), terms)
    coef = glm.fit(model, family, y, 1e12, tolerance=1e-12, weights=weights, offset=offset)
    x = sm.add_constant(terms.matrix().toarray())
    expected = sm.GLM(y, x, PEERS[name], offset=offset, var_weights=weights).fit().params
    assert basis.contrasts(model, terms) @ coef == pytest.approx(expected[1:], abs=1e-6)
