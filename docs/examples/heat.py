"""Simulates a heated plate many times, and writes HDF5 shards from which to train a surrogate.

A row of `x` has the conductivity (W/m/K), the heater's power (W) and place (m), the cooling
(W/m^2/K) and the air's temperature (K). A row of `y` is the plate's temperature, on 16 x 16 points.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

POINTS, SIDE, THICKNESS, HEATER = 16, 0.2, 0.002, 0.02
LOW = np.array([15, 1, 0.02, 0.02, 5, 270])
HIGH = np.array([400, 20, 0.18, 0.18, 50, 310])


def simulate(x: NDArray[np.float64]) -> NDArray[np.float64]:
    """Solves k t laplacian(T) - h (T - air) + q = 0 with insulated edges, by a cosine series."""
    conductivity, power, across, down, cooling, air = x.T[:, :, None, None]
    places = (np.arange(POINTS) + 0.5) * SIDE / POINTS
    heat = np.exp(-((places - across) ** 2 + (places[:, None] - down) ** 2) / (2 * HEATER**2))
    heat *= power / (heat.mean((1, 2), keepdims=True) * SIDE**2)
    waves = np.arange(POINTS) * np.pi / SIDE
    modes = np.cos(waves[:, None] * places)
    modes /= np.linalg.norm(modes, axis=1, keepdims=True)
    loss = conductivity * THICKNESS * (waves**2 + waves[:, None] ** 2) + cooling
    return np.asarray(air + modes.T @ (modes @ heat @ modes.T / loss) @ modes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=2500, help="in each of 8 shards and test.h5")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    for name in [*(f"shard-{i}" for i in range(8)), "test"]:
        with h5py.File(args.folder / f"{name}.h5", "w") as file:
            file["x"] = x = random.uniform(LOW, HIGH, (args.rows, len(LOW)))
            file["y"] = simulate(x).astype(np.float32)


if __name__ == "__main__":
    main()
