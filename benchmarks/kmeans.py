"""k-means on Fashion-MNIST's 60,000 images, against scikit-learn and Spark. It needs root.

SPARK_PYTHON names a Python with PySpark and scikit-learn.
"""

from __future__ import annotations

import argparse
import gzip
import os
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from common import FASHION_MNIST, ISOLATED, PEERS, heading, last_json_line, row, spread, train

NAMES = {"sklearn": "scikit-learn", "sklearn-tuned": "scikit-learn, tuned", "spark": "Spark"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="Spark, which is slow, has only one")
    args = parser.parse_args()
    images = gzip.decompress((Path(FASHION_MNIST) / "train-images-idx3-ubyte.gz").read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.npy"
        np.save(path, np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784) / np.float32(255))
        script = [*ISOLATED, os.environ["SPARK_PYTHON"], PEERS / "other_kmeans.py"]
        heading("K", "Peer", "Its seconds", "Drover's", "Ratio", "Drover's inertia over its")
        for count in (10, 256):
            for peer, name in NAMES.items():
                pairs = [
                    (
                        train(3, f"--data {path} --model kmeans:{count} --seed {seed}"),
                        last_json_line([*script, peer, path, count, seed]),
                    )
                    for seed in range(1 if peer == "spark" else args.seeds)
                ]
                row(
                    count,
                    name,
                    f"{median(theirs['seconds'] for _, theirs in pairs):.2f}",
                    f"{median(ours.seconds for ours, _ in pairs):.2f}",
                    spread(theirs["seconds"] / ours.seconds for ours, theirs in pairs),
                    spread((ours["inertia"] / theirs["inertia"] for ours, theirs in pairs), ".3f"),
                )


if __name__ == "__main__":
    main()
