import numpy as np
import pytest

import netsim

AGENTS = 12
VALUES = np.random.default_rng(2).standard_normal((AGENTS, 2))


def average(method, iterations, **tables):
    scenario = {
        "engine": "array",
        "topology": {"kind": "ring", "agents": AGENTS},
        "problem": {"objective": "average", "data": VALUES, "split": "contiguous"},
        "method": {"name": "average", **method},
        "stop": {"iterations": iterations},
    }
    return netsim.run(scenario | tables, out=False)


def ring_filter(polynomial):
    """A ring's W is diagonal in the Fourier basis."""
    eigenvalues = (1 + np.cos(2 * np.pi * np.arange(AGENTS) / AGENTS)) / 2
    return np.fft.ifft(polynomial(eigenvalues)[:, None] * np.fft.fft(VALUES, axis=0), axis=0).real


def test_gossip_is_a_power_of_w():
    np.testing.assert_allclose(average({"mixer": "gossip"}, 7).x, ring_filter(lambda w: w**7), atol=1e-12)


def test_chebyshev_is_the_chebyshev_polynomial():
    T = np.polynomial.Chebyshev.basis(9, domain=[0, (1 + np.cos(2 * np.pi / AGENTS)) / 2])
    result = average({"mixer": "chebyshev", "mix_rounds": 9}, 1)
    np.testing.assert_allclose(result.x, ring_filter(lambda w: T(w) / T(1)), atol=1e-12)
    assert result.summary["rounds"] == 9


@pytest.mark.parametrize("mixer", ["fastmix", "fastmix-printed", "chebyshev"])
def test_auto_gains_a_digit_an_iteration(mixer):
    mean = VALUES.mean(axis=0)
    assert np.linalg.norm(average({"mixer": mixer}, 5).x - mean) < 1e-5 * np.linalg.norm(VALUES - mean)


@pytest.mark.parametrize("mixer", ["fastmix", "gossip", "chebyshev"])
def test_the_mean_survives_heavy_loss(mixer):
    lossy = {"network": {"latency": "1ms", "loss": "30%"}, "sync": {"deadline": "2ms"}}
    result = average({"mixer": mixer, "mix_rounds": 40}, 25, **lossy)
    assert np.abs(result.x - VALUES.mean(axis=0)).max() < 1e-10
