"""Algorithm 1: pretrain, start the centres, then train the network and the centres together."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import jax
import numpy as np
import optax
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from voltprint.model.notes import InputError
from voltprint.model.supply import UNKNOWN
from voltprint.numerics.arrays import Floats, Ints
from voltprint.papers.dctc import equations
from voltprint.papers.dctc.equations import Array, shapes
from voltprint.papers.dctc.networks import Convolutional, Network, Recurrent, Weights
from voltprint.papers.dctc.settings import Clustering, DCTCSettings, Metric, Training


def starting_centres(features: Floats, clusters: int, anchors: Ints, settings: DCTCSettings) -> Floats:
    """(clusters, features): the centres with which joint training begins.

    ``anchors`` gives each row's cluster, or ``UNKNOWN``. Where each cluster has one anchor or some have none,
    k-means finds the centres, starting from the anchors. The means of whole groups are left as they are: k-means would
    pull a small transformer's centre over to one phase of a large one.
    """
    if settings.shape_start and settings.distance != "euclidean":
        features = shapes(features)
    anchored = anchor_means(features, anchors)
    if settings.anchored and len(anchored) == clusters < np.count_nonzero(anchors != UNKNOWN):
        return anchored
    return k_means(features, clusters, anchors, settings)


def anchor_means(rows: Floats, anchors: Ints) -> Floats:
    """The mean of each cluster's anchors, in order, for the clusters that have any."""
    means = [rows[anchors == cluster].mean(axis=0) for cluster in np.unique(anchors[anchors != UNKNOWN])]
    return np.array(means, rows.dtype).reshape(-1, rows.shape[1])


def k_means(features: Floats, clusters: int, anchors: Ints, settings: DCTCSettings) -> Floats:
    """The centres that k-means finds, starting from the anchors as far as they go if ``settings.anchored``."""
    given = anchor_means(features, anchors) if settings.anchored else features[:0]
    rng = np.random.default_rng(settings.seed)
    starts = [
        _spread(features, given, clusters, rng) for _ in range(settings.k_means_starts if len(given) < clusters else 1)
    ]
    # One thread keeps the order of the sums, and so the result, the same from run to run.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Identical series leave a cluster empty, which is fine.
        fits = [KMeans(clusters, init=start, n_init=1).fit(features) for start in starts]
    return min(fits, key=lambda fit: fit.inertia_).cluster_centers_


def _spread(features: Floats, given: Floats, clusters: int, rng: np.random.Generator) -> Floats:
    """``given``, and more centres drawn as in k-means++: the further a row is from all so far, the likelier."""
    centres = list(given) or [features[rng.integers(len(features))]]
    gap = np.full(len(features), np.inf)
    for index in range(clusters):
        if index == len(centres):
            centres.append(features[rng.choice(len(features), p=gap / gap.sum() if gap.any() else None)])
        gap = np.minimum(gap, ((features - centres[index]) ** 2).sum(axis=1))
    return np.array(centres)


# The compiled steps of training.
#
# Each sees one batch of a fixed size, filled up with rows whose ``mask`` is 0, so one compilation serves every stage.

Tree: TypeAlias = Any
"""Nested arrays: parameters, their gradient, or Adam's state."""

_ADAM = optax.scale_by_adam()
new_optimiser = jax.jit(_ADAM.init)


def batches(rows: Ints, size: int) -> Iterator[tuple[Ints, Floats]]:
    """``rows`` in batches of exactly ``size``, each with a mask that is 1 for a row and 0 for filling."""
    for start in range(0, len(rows), size):
        batch = rows[start : start + size]
        yield np.resize(batch, size), (np.arange(size) < len(batch)).astype(np.float32)


@jax.jit
def adam_update(parameters: Tree, state: Tree, gradient: Tree, rate: float) -> tuple[Tree, Tree]:
    """The parameters and Adam's state after one step."""
    direction, state = _ADAM.update(gradient, state)
    return jax.tree.map(lambda value, step: value - rate * step, parameters, direction), state


@partial(jax.jit, static_argnames="network")
def encode(network: Network, weights: Weights, series: Array) -> Array:
    """One batch's features."""
    return network.encode(weights, series)


@partial(jax.jit, static_argnames="network")
def pretraining_step(
    network: Network, weights: Weights, state: Tree, series: Array, mask: Array, rate: float
) -> tuple[Weights, Tree, Array]:
    """One Adam step on equation 1. Also gives the batch's summed error before the step."""

    def loss(weights: Weights) -> Array:
        return mask @ _through(network, weights, series)[1] / mask.sum()

    value, gradient = jax.value_and_grad(loss)(weights)
    return *adam_update(weights, state, gradient, rate), value * mask.sum()


@partial(jax.jit, static_argnames=("network", "metric", "alpha"))
def add_joint_gradient(
    network: Network,
    parameters: tuple[Weights, Array],
    total: Tree,
    batch: tuple[Array, Array, Array],
    count: int,
    metric: Metric,
    alpha: float,
    gamma: float,
) -> Tree:
    """Add one batch's part to ``total``: the gradient of equation 7 over ``count`` series, and equations 1 and 6.

    ``parameters`` are the weights and the centres; ``batch`` is the series, their target distribution and their mask.
    """
    series, target, mask = batch

    def loss(parameters: tuple[Weights, Array]) -> tuple[Array, tuple[Array, Array]]:
        features, errors = _through(network, parameters[0], series)
        q = equations.soft_assignments(features, parameters[1], metric, alpha)
        parts = mask @ errors / count, mask @ equations.divergences(target, q)
        return equations.joint_loss(*parts, gamma), parts

    return jax.tree.map(jax.numpy.add, total, jax.grad(loss, has_aux=True)(parameters))


def _through(network: Network, weights: Weights, series: Array) -> tuple[Array, Array]:
    """Each series' features and its reconstruction error."""
    features = network.encode(weights, series)
    return features, equations.reconstruction_errors(series, network.decode(weights, features, series.shape[1]))


_PRETRAINING_SHARE = 0.8  # Of the progress reported.


def train(
    series: Floats,
    clusters: int,
    anchors: Ints,
    settings: DCTCSettings,
    progress: Callable[[float], None],
    *,
    recurrent: bool = False,
) -> Clustering:
    """Cluster scaled ``series`` with DCTC, or with DTC if ``recurrent``. ``progress`` is told the share done."""
    network: Network = Convolutional(settings.filters, settings.kernel, settings.stride)
    if recurrent:
        network = Recurrent(settings.filters, settings.kernel)
    weights, pretraining_loss = pretrain(network, series, settings, lambda done: progress(_PRETRAINING_SHARE * done))
    features = embed(network, weights, series, settings.batch_size)
    centres = starting_centres(features, clusters, anchors, settings)
    q = equations.soft_assignments(features, centres, settings.metric, settings.alpha)

    state = new_optimiser((weights, centres))
    losses: list[tuple[float, float]] = []
    changed: list[float] = []
    while len(changed) < settings.max_iterations and not settled(changed, settings):
        target = equations.target_distribution(q)
        gradient, loss = joint_gradient(network, (weights, centres), series, target, settings)
        (weights, moved), state = adam_update((weights, centres), state, gradient, settings.learning_rate)
        features, centres = embed(network, weights, series, settings.batch_size), np.asarray(moved)
        before, q = q, equations.soft_assignments(features, centres, settings.metric, settings.alpha)
        losses.append(loss)
        changed.append(float(np.mean(q.argmax(axis=1) != before.argmax(axis=1))))
        progress(_PRETRAINING_SHARE + (1 - _PRETRAINING_SHARE) * len(changed) / settings.max_iterations)
    reconstruction, clustering = np.reshape(losses, (-1, 2)).T
    return Clustering(q, features, centres, Training(pretraining_loss, reconstruction, clustering, np.array(changed)))


def settled(changed: Sequence[float], settings: DCTCSettings) -> bool:
    """The stop rule: under ``tolerance`` of the assignments changed in each of the last ``patience`` iterations."""
    return len(changed) >= settings.patience and max(changed[-settings.patience :]) < settings.tolerance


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
    parts = [encode(network, weights, series[rows]) for rows, _ in batches(np.arange(len(series)), batch_size)]
    features = np.concatenate(parts)[: len(series)]
    if not np.isfinite(features).all():
        raise InputError("The network's training diverged: lower the learning rate, or scale the series.")
    return features


def joint_gradient(
    network: Network, parameters: tuple[Weights, Floats], series: Floats, target: Floats, settings: DCTCSettings
) -> tuple[Tree, tuple[float, float]]:
    """The gradient of equation 7 over all series, summed batch by batch, and the values of equations 1 and 6."""
    total = jax.tree.map(lambda value: np.zeros(np.shape(value), np.float32), (parameters, (0, 0)))
    for rows, mask in batches(np.arange(len(series)), settings.batch_size):
        batch = series[rows], target[rows], mask
        total = add_joint_gradient(
            network, parameters, total, batch, len(series), settings.metric, settings.alpha, settings.gamma
        )
    gradient, (reconstruction, clustering) = total
    return gradient, (float(reconstruction), float(clustering))
