"""k-means by sklearn, sklearn-tuned or spark: other_kmeans.py PEER ROWS.npy K SEED.

The time is the fit's alone. It prints one JSON object.
"""

import json
import sys
import time

import numpy as np

peer, path, count, seed = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
rows = np.load(path)
if peer != "spark":
    from sklearn.cluster import KMeans

    tuning = {"init": "random", "algorithm": "elkan"} if peer == "sklearn-tuned" else {}
    start = time.perf_counter()
    inertia = KMeans(count, n_init=1, random_state=seed, **tuning).fit(rows).inertia_
else:
    from pyspark.ml import clustering, linalg
    from pyspark.sql import SparkSession

    settings = {"spark.driver.memory": "8g", "spark.ui.enabled": "false"}
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    parts = spark.sparkContext.parallelize(np.array_split(rows, 60))
    table = parts.flatMap(lambda part: [(linalg.DenseVector(x),) for x in part]).toDF(["features"])
    clustering.KMeans(k=2, maxIter=2).fit(table.cache())  # It loads the rows, and warms the JVM.
    start = time.perf_counter()
    inertia = clustering.KMeans(k=count, seed=seed).fit(table).summary.trainingCost
print(json.dumps({"seconds": time.perf_counter() - start, "inertia": float(inertia)}))
