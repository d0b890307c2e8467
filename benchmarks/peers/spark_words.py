"""Counts a file's words with PySpark. It prints one JSON object.

The ways are dataframe, which runs in the JVM alone; arrow, in which Spark reads the lines and
pyarrow counts them; and rdd, in which the mapper of Drover's example does both.
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from operator import add
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession, functions

ROOT, PIECE = Path(__file__).resolve().parents[2], 1 << 27


def count_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    words = pa.chunked_array(pc.ascii_split_whitespace(lines[0]).flatten() for lines in batches)
    grouped = pa.table({"word": words}).group_by("word", use_threads=False)
    yield from grouped.aggregate([([], "count_all")]).select(["word", "count_all"]).to_batches()


way, path = sys.argv[1:]
settings = {"spark.driver.memory": "8g", "spark.ui.enabled": "false"}
settings |= {"spark.sql.shuffle.partitions": "4"}
sys.path += (folders := [str(ROOT / "docs/examples"), str(ROOT / "python")])
os.environ["PYTHONPATH"] = os.pathsep.join(folders)
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
start = time.perf_counter()
if way == "rdd":
    from word_count import count_words

    size = os.path.getsize(path)
    pieces = [(path, at, min(at + PIECE, size)) for at in range(0, size, PIECE)]
    counts = spark.sparkContext.parallelize(pieces, len(pieces)).flatMap(count_words)
    pairs = counts.reduceByKey(add, 4).collect()
elif way == "arrow":
    counted = spark.read.text(path).mapInArrow(count_batches, "word string, count_all long")
    pairs = counted.groupBy("word").sum().collect()
else:
    words = spark.read.text(path).select(functions.explode(functions.split("value", " ")))
    pairs = words.groupBy("col").count().collect()
found = {"words": sum(n for _, n in pairs), "distinct": len(pairs)}
print(json.dumps(found | {"seconds": time.perf_counter() - start}))
