"""Fifteen functions as scientists and analysts write them in NumPy.

They were written before any was timed, and are not to be tuned for any engine.
"""

from typing import Any

import numpy as np

Array = Any


def heat(u0: Array, alpha: float = 0.2, steps: int = 20) -> Array:
    """Explicit diffusion on a plate whose edges keep their temperature."""
    u = u0.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += alpha * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
    return u


def laplacian(z: Array) -> Array:
    return (
        np.roll(z, 1, axis=0)
        + np.roll(z, -1, axis=0)
        + np.roll(z, 1, axis=1)
        + np.roll(z, -1, axis=1)
        - 4 * z
    )


def gray_scott(u: Array, v: Array, feed: float = 0.035, kill: float = 0.065) -> tuple[Array, Array]:
    """Ten steps of reaction and diffusion on a torus."""
    for _ in range(10):
        uvv = u * v**2
        u = u + 0.16 * laplacian(u) - uvv + feed * (1 - u)
        v = v + 0.08 * laplacian(v) + uvv - (feed + kill) * v
    return u, v


def nbody(pos: Array, mass: Array, softening: float = 0.1) -> Array:
    """The gravitational acceleration of each body."""
    delta = pos[np.newaxis, :, :] - pos[:, np.newaxis, :]
    inv_r3 = (np.sum(delta**2, axis=-1) + softening**2) ** -1.5
    return np.sum(delta * (inv_r3 * mass)[:, :, np.newaxis], axis=1)


def nearest_neighbours(queries: Array, points: Array) -> tuple[Array, Array]:
    """Which point is closest to each query, and how far it is."""
    distances = np.linalg.norm(queries[:, None, :] - points[None, :, :], axis=2)
    nearest = np.argmin(distances, axis=1)
    return nearest, distances[np.arange(len(queries)), nearest]


def sharpen(image: Array) -> Array:
    """A 3 x 3 filter on an 8-bit image."""
    weights = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]])
    height, width = image.shape
    padded = np.pad(image, 1, mode="edge").astype(np.float32)
    out = np.zeros((height, width), dtype=np.float32)
    for i in range(3):
        for j in range(3):
            out += weights[i, j] * padded[i : i + height, j : j + width]
    return np.clip(out, 0, 255).astype(np.uint8)


def threshold(rgb: Array) -> tuple[Array, Array]:
    """An 8-bit photograph in grey, and in black and white."""
    grey = 0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]
    return grey, np.where(grey > grey.mean(), 255, 0).astype(np.uint8)


def layer_norm(x: Array, gamma: Array, beta: Array, eps: float = 1e-5) -> Array:
    mean = x.mean(axis=-1, keepdims=True)
    var = x.var(axis=-1, keepdims=True)
    return gamma * (x - mean) / np.sqrt(var + eps) + beta


def z_scores(table: Array) -> Array:
    """Standardises each column of a matrix, such as `DataFrame.to_numpy` gives."""
    mu = table.mean(axis=0)
    sigma = table.std(axis=0, ddof=1)
    sigma[sigma == 0] = 1.0
    return (table - mu) / sigma


def asian_option(
    paths: int, spot: float = 100.0, strike: float = 105.0, rate: float = 0.03, vol: float = 0.2
) -> tuple[Array, Array]:
    """The Monte Carlo price of a one-year call on the average price, and its standard error."""
    steps = 250
    dt = 1.0 / steps
    z = np.random.default_rng(42).standard_normal((paths, steps))
    log_returns = (rate - 0.5 * vol**2) * dt + vol * np.sqrt(dt) * z
    prices = spot * np.exp(np.cumsum(log_returns, axis=1))
    payoff = np.exp(-rate) * np.maximum(prices.mean(axis=1) - strike, 0.0)
    return payoff.mean(), payoff.std(ddof=1) / np.sqrt(paths)


def group_means(group: Array, values: Array) -> tuple[Array, Array]:
    """The mean of each group, and each value's distance from the mean of its group."""
    counts = np.bincount(group)
    means = np.bincount(group, weights=values) / np.maximum(counts, 1)
    return means, values - means[group]


def bollinger(close: Array, window: int = 20) -> tuple[Array, Array]:
    """Bands two rolling standard deviations from the rolling mean."""
    windows = np.lib.stride_tricks.sliding_window_view(close, window)
    mean = windows.mean(axis=1)
    std = windows.std(axis=1)
    return mean - 2 * std, mean + 2 * std


def conjugate_gradients(a: Array, b: Array, tol: float = 1e-8) -> Array:
    x = np.zeros_like(b)
    r = b - a @ x
    p = r.copy()
    rs_old = r @ r
    for _ in range(len(b)):
        ap = a @ p
        alpha = rs_old / np.dot(p, ap)
        x += alpha * p
        r -= alpha * ap
        rs_new = r @ r
        if np.sqrt(rs_new) < tol:
            break
        p = r + (rs_new / rs_old) * p
        rs_old = rs_new
    return x


def mlp(x: Array, w1: Array, b1: Array, w2: Array, b2: Array, w3: Array, b3: Array) -> Array:
    """Class probabilities from a perceptron with two hidden layers."""
    hidden = np.maximum(0, x @ w1 + b1)
    hidden = np.tanh(hidden @ w2 + b2)
    logits = hidden @ w3 + b3
    logits -= logits.max(axis=1, keepdims=True)
    odds = np.exp(logits)
    return odds / odds.sum(axis=1, keepdims=True)


def clean_readings(raw: Array) -> tuple[Array, Array]:
    """Fills a sensor's gaps and caps its outliers. Also counts the outliers."""
    x = raw.copy()
    x[x == -999] = np.nan
    mean, std = np.nanmean(x), np.nanstd(x)
    x[np.isnan(x)] = mean
    outliers = np.abs(x - mean) > 3 * std
    x[outliers] = mean + 3 * std * np.sign(x[outliers] - mean)
    return x, np.count_nonzero(outliers)


def predator_prey(y: Array) -> Array:
    prey, predators = y
    return np.array([1.5 * prey - prey * predators, prey * predators - 3.0 * predators])


def runge_kutta(y0: Array, steps: int, dt: float = 0.01) -> Array:
    """The Lotka-Volterra equations, by the classic fourth-order method."""
    ys = np.empty((steps + 1, len(y0)))
    ys[0] = y0
    for i in range(steps):
        y = ys[i]
        k1 = predator_prey(y)
        k2 = predator_prey(y + 0.5 * dt * k1)
        k3 = predator_prey(y + 0.5 * dt * k2)
        k4 = predator_prey(y + dt * k3)
        ys[i + 1] = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return ys
