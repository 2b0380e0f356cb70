import jax
import numpy as np
import pytest
from scipy.special import expit

from voltprint.papers.dctc import equations
from voltprint.papers.dctc import networks as layers
from voltprint.papers.dctc.networks import Convolutional, Recurrent, joint_gradient, most_iterations, settled
from voltprint.papers.dctc.settings import DCTCSettings


@pytest.mark.parametrize(("kernel", "stride"), [(10, 2), (10, 1), (5, 3)])
def test_convolutions_match_those_of_lax(kernel, stride):
    rng = np.random.default_rng(0)
    weights, bias = layers.new_layer(rng, 3, 3, kernel)
    x = rng.normal(size=(2, 12, 3)).astype(np.float32)

    @jax.jit
    def errors(x):
        axes = ("NWC", "WIO", "NWC")
        down = jax.lax.conv_general_dilated(x, weights, (stride,), "SAME", dimension_numbers=axes)
        up = jax.lax.conv_transpose(x, weights.swapaxes(1, 2), (stride,), "SAME", None, axes, transpose_kernel=True)
        layer = weights, bias + 1
        return layers.convolve(layer, x, stride) - down - 1, layers.convolve_transposed(layer, x, stride) - up - 1

    assert max(np.abs(np.asarray(error)).max() for error in errors(x)) < 1e-5


def test_bilstm_matches_the_cell_equations():
    rng = np.random.default_rng(0)
    weights, bias = layers.new_bilstm(rng, 2, 1)
    x = rng.normal(size=(5, 2)).astype(np.float32)
    expected = np.zeros(5)
    for side, times in enumerate([range(5), reversed(range(5))]):
        hidden = cell = 0.0
        for time in times:
            i, f, g, o = np.append(x[time], hidden) @ weights[side] + bias[side]
            cell = expit(f) * cell + expit(i) * np.tanh(g)
            hidden = expit(o) * np.tanh(cell)
            expected[time] += hidden
    assert np.asarray(jax.jit(layers.bilstm)((weights, bias), x[None])).ravel() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("network", "length", "features"),
    [(Convolutional(50, 10, 2), 96, 24), (Convolutional(50, 10, 2), 49, 13), (Recurrent(50, 10), 97, 13)],
)
def test_any_length_is_encoded_and_rebuilt(network, length, features):
    weights = network.new_weights(np.random.default_rng(0))
    encoded = jax.eval_shape(network.encode, weights, np.zeros((2, length), np.float32))
    assert encoded.shape == (2, features)
    assert jax.eval_shape(lambda z: network.decode(weights, z, length), encoded).shape == (2, length)


def test_the_default_network_has_the_weights_of_table_2():
    paper = DCTCSettings()
    weights = Convolutional(paper.filters, paper.kernel, paper.stride).new_weights(np.random.default_rng(0))
    assert [w.size + b.size for w, b in weights.values()] == [550, 25050, 51, 100, 25050, 501]


def test_batches_add_up_to_the_gradient_of_equation_7():
    rng = np.random.default_rng(0)
    network, settings = Convolutional(3, 4, 2), DCTCSettings.as_published(batch_size=4)
    series = rng.random((7, 16), np.float32)
    target = rng.dirichlet([1, 1], 7).astype(np.float32)
    parameters = network.new_weights(rng), rng.normal(size=(2, 4)).astype(np.float32)

    def whole(parameters):
        z = network.encode(parameters[0], series)
        q = equations.soft_assignments(z, parameters[1], "correlation", 1.0)
        rebuilt = network.decode(parameters[0], z, 16)
        return ((series - rebuilt) ** 2).sum() / 7 + 0.1 * (target * jax.numpy.log(target / q)).sum()

    value, expected = jax.jit(jax.value_and_grad(whole))(parameters)
    found, (reconstruction, clustering) = joint_gradient(network, parameters, series, target, settings)
    assert reconstruction + 0.1 * clustering == pytest.approx(float(value), rel=1e-4)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("changed", "stop"),
    [([0] * 4, False), ([0.5] + [0.0009] * 5, True), ([0, 0, 0.001, 0, 0, 0], False), ([1] * 5, False)],
)
def test_stop_rule(changed, stop):
    assert settled(changed, 10_000, DCTCSettings()) == stop


def test_one_borderline_series_holds_up_only_the_published_rule():
    assert settled([1 / 300] * 5, 300, DCTCSettings())
    assert not settled([1 / 300] * 4 + [2 / 300], 300, DCTCSettings())
    assert not settled([1 / 300] * 5, 300, DCTCSettings.as_published())


def test_only_series_longer_than_the_window_get_fewer_iterations():
    assert [most_iterations(DCTCSettings(), length) for length in (48, 96, 384)] == [200, 200, 50]
    assert most_iterations(DCTCSettings.as_published(), 384) == 200


def test_a_pretraining_step_counts_every_chunk_and_no_filling():
    rng, network = np.random.default_rng(0), Convolutional(3, 4, 2)
    weights, series = network.new_weights(rng), rng.random((32, 16), np.float32)
    mask = (np.arange(32) < 11).astype(np.float32)
    _, state, error = layers.pretraining_step(network, weights, layers.new_optimiser(weights), series, mask, 1e-3)

    def whole(weights):
        return ((series[:11] - network.decode(weights, network.encode(weights, series[:11]), 16)) ** 2).sum() / 11

    value, gradient = jax.jit(jax.value_and_grad(whole))(weights)
    assert float(error) == pytest.approx(11 * float(value), rel=1e-4)
    for ours, theirs in zip(jax.tree.leaves(state.mu), jax.tree.leaves(gradient), strict=True):
        np.testing.assert_allclose(ours, 0.1 * theirs, atol=1e-5)  # Adam's first moment after one step.
