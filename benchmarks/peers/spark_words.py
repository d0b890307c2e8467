"""Counts a file's words with PySpark, as rdd or dataframe. It prints one JSON object."""

import json
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import add

from pyspark.sql import SparkSession, functions


def count(lines: Iterator[bytes]) -> Iterable[tuple[bytes, int]]:
    counts: Counter[bytes] = Counter()
    while block := list(islice(lines, 1000)):
        counts.update(b" ".join(block).split())
    return counts.items()


way, path = sys.argv[1:]
settings = {"spark.driver.memory": "8g", "spark.ui.enabled": "false"}
settings |= {"spark.sql.shuffle.partitions": "4", "spark.hadoop.fs.local.block.size": str(1 << 27)}
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
start = time.perf_counter()
if way == "rdd":
    lines = spark.sparkContext.textFile(path, use_unicode=False)
    pairs = lines.mapPartitions(count).reduceByKey(add, 4).collect()
else:
    words = spark.read.text(path).select(functions.explode(functions.split("value", " ")))
    pairs = words.groupBy("col").count().collect()
found = {"words": sum(n for _, n in pairs), "distinct": len(pairs)}
print(json.dumps(found | {"seconds": time.perf_counter() - start}))
