"""Prices five million options with plain NumPy, and then with the same function under `fuse`."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

import spelter

Floats: TypeAlias = NDArray[np.float64]
RATE, VOLATILITY = 0.02, 0.3


def normal_cdf(d: Floats) -> Floats:
    """Abramowitz and Stegun's approximation 26.2.16."""
    u = 1 / (1 + 0.33267 * np.abs(d))
    density = np.exp(-0.5 * d * d) / np.sqrt(2 * np.pi)
    tail = density * u * (0.4361836 + u * (-0.1201676 + u * 0.937298))
    return np.where(d > 0, 1 - tail, tail)


def call_price(spot: Floats, strike: Floats, years: Floats) -> Floats:
    spread = VOLATILITY * np.sqrt(years)
    d = (np.log(spot / strike) + RATE * years) / spread + spread / 2
    return spot * normal_cdf(d) - strike * np.exp(-RATE * years) * normal_cdf(d - spread)


def main() -> None:
    rng = np.random.default_rng(0)
    options = [rng.uniform(low, high, 5_000_000) for low, high in [(5, 30), (1, 100), (0.25, 10)]]
    fused = spelter.fuse(call_price)
    np.testing.assert_allclose(fused(*options), call_price(*options), atol=1e-12)
    prices: dict[str, Callable[..., Floats]] = {"NumPy": call_price, "Spelter": fused}
    for name, price in prices.items():
        seconds = min(timeit.repeat(partial(price, *options), number=1, repeat=3))
        print(f"{name:8}{1e3 * seconds:7.1f} ms")
    print(f"\n{fused.explain(*options)}")


if __name__ == "__main__":
    main()
