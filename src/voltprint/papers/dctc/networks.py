"""The autoencoders of DCTC and DTC, and their training. Only this module imports JAX.

The weights do not depend on a series' length. Each compiled step sees a chunk of one fixed size, filled up with rows
whose ``mask`` is 0, so that one compilation serves every transformer. A batch's gradient is the sum over its chunks.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, gcd
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.nn import leaky_relu
from numpy.lib.stride_tricks import sliding_window_view

from voltprint.model.notes import ErrorCode, InputError
from voltprint.numerics.arrays import Floats, Ints
from voltprint.papers.dctc import equations
from voltprint.papers.dctc.equations import Array
from voltprint.papers.dctc.settings import Clustering, DCTCSettings, Metric, Training

Layer: TypeAlias = tuple[Array, Array]
"""Weights and bias."""


Weights: TypeAlias = dict[str, Layer]

PyTree: TypeAlias = Any
"""Nested arrays: parameters, their gradient, or Adam's state."""

_ADAM = optax.scale_by_adam()
new_optimiser = jax.jit(_ADAM.init)


_PRETRAINING_SHARE = 0.8  # Of the progress reported.


@dataclass(frozen=True)
class Convolutional:
    """DCTC's autoencoder (table 2): 96 readings to 24 features and back."""

    filters: int
    kernel: int
    stride: int

    def chunk(self, batch_size: int) -> int:
        """How many series are worked on at once. The cost goes with the rows, so few should be filling."""
        return gcd(batch_size, 8)

    def new_weights(self, rng: np.random.Generator) -> Weights:
        return {
            "first": new_layer(rng, 1, self.filters, self.kernel),
            "second": new_layer(rng, self.filters, self.filters, self.kernel),
            "narrow": new_layer(rng, self.filters, 1),
            "widen": new_layer(rng, 1, self.filters),
            "undo_second": new_layer(rng, self.filters, self.filters, self.kernel),
            "undo_first": new_layer(rng, self.filters, 1, self.kernel),
        }

    def encode(self, weights: Weights, series: Array) -> Array:
        """(batch, readings) to (batch, features)."""
        x = leaky_relu(convolve(weights["first"], series[..., None], self.stride))
        x = leaky_relu(convolve(weights["second"], x, self.stride))
        return dense(weights["narrow"], x)[..., 0]

    def decode(self, weights: Weights, features: Array, length: int) -> Array:
        """(batch, features) to (batch, length)."""
        x = leaky_relu(dense(weights["widen"], features[..., None]))
        x = leaky_relu(convolve_transposed(weights["undo_second"], x, self.stride))
        return convolve_transposed(weights["undo_first"], x, self.stride)[:, :length, 0]


@dataclass(frozen=True)
class Recurrent:
    """The autoencoder of deep temporal clustering (DTC, Madiraju et al.): 96 readings to 12 features and back."""

    filters: int
    kernel: int
    pool: int = 8
    units: int = 50

    def chunk(self, batch_size: int) -> int:
        """How many series are worked on at once. An LSTM's steps are small, so they need the whole batch."""
        return batch_size

    def new_weights(self, rng: np.random.Generator) -> Weights:
        return {
            "first": new_layer(rng, 1, self.filters, self.kernel),
            "wide": new_bilstm(rng, self.filters, self.units),
            "narrow": new_bilstm(rng, self.units, 1),
            "undo": new_layer(rng, 1, 1, self.kernel),
        }

    def encode(self, weights: Weights, series: Array) -> Array:
        """(batch, readings) to (batch, features)."""
        x = max_pool(leaky_relu(convolve(weights["first"], series[..., None])), self.pool)
        return bilstm(weights["narrow"], bilstm(weights["wide"], x))[..., 0]

    def decode(self, weights: Weights, features: Array, length: int) -> Array:
        """(batch, features) to (batch, length)."""
        upsampled = jnp.repeat(features[..., None], self.pool, axis=1)
        return convolve_transposed(weights["undo"], upsampled)[:, :length, 0]


Network: TypeAlias = Convolutional | Recurrent


def train(
    series: Floats,
    owner: Ints,
    start_centres: Callable[[Floats], Floats],
    settings: DCTCSettings,
    progress: Callable[[float], None],
    *,
    recurrent: bool = False,
) -> Clustering:
    """Cluster some series by the paper's algorithm 1.

    The autoencoder is pretrained on the reconstruction loss (equation 1), and the centres are placed among its
    features. Each iteration then works out the target distribution (equation 5), and takes one Adam step on the joint
    loss (equation 7) of all the series, which moves the weights and the centres together.

    Args:
        series: The scaled voltages, (series, times).
        owner: The cluster that each centre belongs to. The stop rule counts only moves between clusters.
        start_centres: Gives the first centres, (centres, features), from the pretrained features.
        settings: The network's shape, and how it is trained.
        progress: Is told the share that is done, from 0 to 1.
        recurrent: Whether to train DTC's network in place of DCTC's.
    """
    network: Network = Convolutional(settings.filters, settings.kernel, settings.stride)
    if recurrent:
        network = Recurrent(settings.filters, settings.kernel)
    weights, pretraining_loss = pretrain(network, series, settings, lambda done: progress(_PRETRAINING_SHARE * done))
    features = embed(network, weights, series, settings.batch_size)
    centres = start_centres(features)
    q = equations.soft_assignments(features, centres, settings.metric, settings.alpha)

    state = new_optimiser((weights, centres))
    losses: list[tuple[float, float]] = []
    changed: list[float] = []
    most = most_iterations(settings, series.shape[1])
    while len(changed) < most and not settled(changed, len(series), settings):
        target = equations.target_distribution(q)
        gradient, loss = joint_gradient(network, (weights, centres), series, target, settings)
        (weights, moved), state = adam_update((weights, centres), state, gradient, settings.learning_rate)
        features, centres = embed(network, weights, series, settings.batch_size), np.asarray(moved)
        before, q = q, equations.soft_assignments(features, centres, settings.metric, settings.alpha)
        losses.append(loss)
        changed.append(float(np.mean(owner[q.argmax(axis=1)] != owner[before.argmax(axis=1)])))
        progress(_PRETRAINING_SHARE + (1 - _PRETRAINING_SHARE) * len(changed) / most)
    reconstruction, clustering = np.reshape(losses, (-1, 2)).T
    return Clustering(q, features, centres, Training(pretraining_loss, reconstruction, clustering, np.array(changed)))


def pretrain(
    network: Network, series: Floats, settings: DCTCSettings, progress: Callable[[float], None]
) -> tuple[Weights, Floats]:
    """New weights trained on equation 1 alone, and each epoch's loss."""
    rng = np.random.default_rng(settings.seed)
    weights = network.new_weights(rng)
    state = new_optimiser(weights)
    count, length = series.shape
    windows = sliding_window_view(series, min(settings.window or length, length), axis=1)
    losses = np.zeros(settings.epochs)
    for epoch in range(len(losses)):
        for rows, mask in batches(rng.permutation(count), settings.batch_size):
            batch = windows[rows, rng.integers(windows.shape[1], size=len(rows))]
            weights, state, error = pretraining_step(network, weights, state, batch, mask, settings.learning_rate)
            losses[epoch] += float(error) / count
        progress((epoch + 1) / len(losses))
    return weights, losses


def embed(network: Network, weights: Weights, series: Floats, batch_size: int) -> Floats:
    """Every series' features."""
    chunks = batches(np.arange(len(series)), network.chunk(batch_size))
    parts = [encode(network, weights, series[rows]) for rows, _ in chunks]
    features = np.concatenate(parts)[: len(series)]
    if not np.isfinite(features).all():
        raise InputError(
            "The network's training diverged: lower the learning rate, or scale the series.", ErrorCode.NO_SOLUTION
        )
    return features


def most_iterations(settings: DCTCSettings, length: int) -> int:
    """The limit on joint training. Series of n times ``window`` readings get an nth of it, which is the same work."""
    return ceil(settings.max_iterations * min(settings.window or length, length) / length)


def settled(changed: Sequence[float], count: int, settings: DCTCSettings) -> bool:
    """The stop rule: each of the last ``patience`` iterations was quiet, by ``tolerance`` or by ``borderline``.

    Args:
        changed: The share of the series that each iteration moved to another cluster.
        count: The number of series.
        settings: For the three settings named.
    """
    if len(changed) < settings.patience:
        return False
    most = max(changed[-settings.patience :])
    return most < settings.tolerance or 0 < round(most * count) <= settings.borderline


def joint_gradient(
    network: Network, parameters: tuple[Weights, Floats], series: Floats, target: Floats, settings: DCTCSettings
) -> tuple[PyTree, tuple[float, float]]:
    """The gradient of equation 7 over all series, summed chunk by chunk, and the values of equations 1 and 6."""
    total = jax.tree.map(lambda value: np.zeros(np.shape(value), np.float32), (parameters, (0, 0)))
    for rows, mask in batches(np.arange(len(series)), network.chunk(settings.batch_size)):
        batch = series[rows], target[rows], mask
        total = add_joint_gradient(
            network, parameters, total, batch, len(series), settings.metric, settings.alpha, settings.gamma
        )
    gradient, (reconstruction, clustering) = total
    return gradient, (float(reconstruction), float(clustering))


def batches(rows: Ints, size: int) -> Iterator[tuple[Ints, Floats]]:
    """``rows`` in batches of exactly ``size``, each with a mask that is 1 for a row and 0 for filling."""
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        yield np.resize(batch, size), (np.arange(size) < len(batch)).astype(np.float32)


@partial(jax.jit, static_argnames="network")
def pretraining_step(
    network: Network, weights: Weights, state: PyTree, series: Array, mask: Array, rate: float
) -> tuple[Weights, PyTree, Array]:
    """One Adam step on equation 1. Also gives the batch's summed error before the step."""
    size, count = network.chunk(len(mask)), mask.sum()
    chunks, masks = series.reshape(-1, size, series.shape[1]), mask.reshape(-1, size)

    def loss(weights: Weights, number: Array) -> Array:
        return masks[number] @ _encode_and_rebuild(network, weights, chunks[number])[1] / count

    def add(number: Array, total: PyTree) -> PyTree:
        return jax.tree.map(jnp.add, total, jax.value_and_grad(loss)(weights, number))

    nothing = jax.tree.map(jnp.zeros_like, (count, weights))
    value, gradient = jax.lax.fori_loop(0, jnp.count_nonzero(masks[:, 0]), add, nothing)
    return *adam_update(weights, state, gradient, rate), value * count


def _encode_and_rebuild(network: Network, weights: Weights, series: Array) -> tuple[Array, Array]:
    """Each series' features and its reconstruction error."""
    features = network.encode(weights, series)
    return features, equations.reconstruction_errors(series, network.decode(weights, features, series.shape[1]))


@partial(jax.jit, static_argnames="network")
def encode(network: Network, weights: Weights, series: Array) -> Array:
    """One chunk's features."""
    return network.encode(weights, series)


@partial(jax.jit, static_argnames=("network", "metric", "alpha"))
def add_joint_gradient(
    network: Network,
    parameters: tuple[Weights, Array],
    total: PyTree,
    batch: tuple[Array, Array, Array],
    count: int,
    metric: Metric,
    alpha: float,
    gamma: float,
) -> PyTree:
    """Add one chunk's part to ``total``: the gradient of equation 7 over ``count`` series, and equations 1 and 6.

    ``parameters`` are the weights and the centres; ``batch`` is the series, their target distribution and their mask.
    """
    series, target, mask = batch

    def loss(parameters: tuple[Weights, Array]) -> tuple[Array, tuple[Array, Array]]:
        features, errors = _encode_and_rebuild(network, parameters[0], series)
        q = equations.soft_assignments(features, parameters[1], metric, alpha)
        parts = mask @ errors / count, mask @ equations.divergences(target, q)
        return equations.joint_loss(*parts, gamma), parts

    return jax.tree.map(jax.numpy.add, total, jax.grad(loss, has_aux=True)(parameters))


@jax.jit
def adam_update(parameters: PyTree, state: PyTree, gradient: PyTree, rate: float) -> tuple[PyTree, PyTree]:
    """The parameters and Adam's state after one step."""
    direction, state = _ADAM.update(gradient, state)
    return jax.tree.map(lambda value, step: value - rate * step, parameters, direction), state


def new_layer(rng: np.random.Generator, inputs: int, outputs: int, kernel: int | None = None) -> Layer:
    """Glorot-uniform weights, (inputs, outputs) or (kernel, inputs, outputs), and a zero bias."""
    limit = np.sqrt(6 / ((inputs + outputs) * (kernel or 1)))
    shape = (inputs, outputs) if kernel is None else (kernel, inputs, outputs)
    return rng.uniform(-limit, limit, shape).astype(np.float32), np.zeros(outputs, np.float32)


def new_bilstm(rng: np.random.Generator, inputs: int, units: int) -> Layer:
    """The forward and the backward cell, stacked. Their forget gates start open."""
    cells = [new_layer(rng, inputs + units, 4 * units) for _ in range(2)]
    weights, bias = (np.stack(part) for part in zip(*cells, strict=True))
    bias[:, units : 2 * units] = 1
    return weights, bias


def dense(layer: Layer, x: Array) -> Array:
    """The same affine map at every time."""
    return x @ layer[0] + layer[1]


def convolve(layer: Layer, x: Array, stride: int = 1) -> Array:
    """A zero-padded convolution of ``x``, which is (batch, times, inputs). It gives ceil(times / stride) steps."""
    return _slide(layer[0], x, stride) + layer[1]


def _slide(weights: Array, x: Array, stride: int) -> Array:
    """A convolution as shifted slices and one matrix product, which on a CPU is far faster than ``lax.conv``."""
    kernel, inputs, outputs = weights.shape
    batch, length, _ = x.shape
    steps, shifts = -(-length // stride), -(-kernel // stride)
    before = max(kernel - stride, 0) // 2
    after = (steps + shifts - 1) * stride - length - before
    blocks = jnp.pad(x, ((0, 0), (before, after), (0, 0))).reshape(batch, -1, stride * inputs)
    patches = jnp.concatenate([blocks[:, shift : shift + steps] for shift in range(shifts)], axis=2)
    patches = patches[..., : kernel * inputs].reshape(batch * steps, -1)
    return (patches @ weights.reshape(-1, outputs)).reshape(batch, steps, outputs)


def convolve_transposed(layer: Layer, x: Array, stride: int = 1) -> Array:
    """The transpose of ``convolve``: it gives time * stride steps."""
    weights = layer[0].swapaxes(1, 2)
    result = jax.ShapeDtypeStruct((x.shape[0], x.shape[1] * stride, weights.shape[1]), x.dtype)
    return jax.linear_transpose(lambda y: _slide(weights, y, stride), result)(x)[0] + layer[1]


def max_pool(x: Array, size: int) -> Array:
    """The largest value in each run of ``size`` steps; the last run may be short."""
    x = jnp.pad(x, ((0, 0), (0, -x.shape[1] % size), (0, 0)), constant_values=-jnp.inf)
    return x.reshape(x.shape[0], -1, size, x.shape[2]).max(axis=2)


def bilstm(layer: Layer, x: Array) -> Array:
    """The sum of an LSTM run forwards in time and another run backwards. ``x`` is (batch, times, inputs)."""
    forwards, backwards = jax.vmap(_lstm)(layer, jnp.stack([x, x[:, ::-1]]))
    return forwards + backwards[:, ::-1]


def _lstm(layer: Layer, x: Array) -> Array:
    def step(state: tuple[Array, Array], now: Array) -> tuple[tuple[Array, Array], Array]:
        hidden, cell = state
        admit, keep, new, emit = jnp.split(dense(layer, jnp.concatenate([now, hidden], axis=1)), 4, axis=1)
        cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(admit) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(emit) * jnp.tanh(cell)
        return (hidden, cell), hidden

    start = jnp.zeros((x.shape[0], layer[1].size // 4), x.dtype)
    return jax.lax.scan(step, (start, start), x.swapaxes(0, 1))[1].swapaxes(0, 1)
