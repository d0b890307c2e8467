"""Turns many recordings into files of features, and leaves them for `drover train`.

    mpirun -n 9 drover tasks --out runs/prepare -- python preprocess.py features
    mpirun -n 9 drover train --data features --test-split 0.2 --out runs/pitch

The recordings here are made up: noisy tones of three pitches.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import drover

BANDS = 16


@drover.remote
def read_recordings(seed: int) -> tuple[Any, Any]:
    random = np.random.default_rng(seed)
    pitch = random.integers(3, size=100)
    tones = np.sin(np.outer(0.3 + pitch, np.arange(1024)))
    return tones + random.normal(size=tones.shape), pitch


@drover.remote
def write_features(recordings: tuple[Any, Any], path: Path) -> int:
    sound, pitch = recordings
    power = np.abs(np.fft.rfft(sound)[:, 1:]) ** 2
    bands = np.log(power.reshape(len(sound), BANDS, -1).mean(axis=2))
    header = ",".join([*(f"band{i}" for i in range(BANDS)), "label"])
    np.savetxt(path, np.column_stack([bands, pitch]), "%.5g", ",", header=header, comments="")
    return len(sound)


folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
written = [write_features.remote(read_recordings.remote(i), folder / f"{i}.csv") for i in range(40)]
print(sum(drover.get(written)), "rows are in", folder)
