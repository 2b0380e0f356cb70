"""The two autoencoders and their layers. Their weights do not depend on the series' length."""

from dataclasses import dataclass
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import leaky_relu

from voltprint.papers.dctc.equations import Array

Layer: TypeAlias = tuple[Array, Array]
"""Weights and bias."""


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
    """A zero-padded convolution that gives ceil(time / stride) steps."""
    return _slide(layer[0], x, stride) + layer[1]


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
    """The sum of an LSTM run forwards in time and another run backwards."""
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


Weights: TypeAlias = dict[str, Layer]


@dataclass(frozen=True)
class Convolutional:
    """DCTC's autoencoder (table 2): 96 readings to 24 features and back."""

    filters: int
    kernel: int
    stride: int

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
