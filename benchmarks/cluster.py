"""Fit a mixture to a folder of Parquet files, on a local cluster of Dask workers.

    python cluster.py FOLDER [MILLIONS_OF_ROWS] [--spark]

The folder is filled on the first run. Its rows have 12 columns of float32, come from
five Student clusters, and are sorted by cluster. Each worker has one thread and 1.5 GB.
With --spark, ten iterations of MLlib's GaussianMixture on two cores are timed instead.
"""

import argparse
import os
import pickle
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, wait
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from timing import print_header, print_row

from sklearn_gsm import GSMDensity

D, FILE_ROWS = 12, 1_000_000
WEIGHTS = np.array([0.35, 0.25, 0.2, 0.15, 0.05])
DFS = np.array([3.0, 4.0, 6.0, 8.0, 5.0])
_rng = np.random.default_rng(0)
LOCATIONS = 2 * _rng.normal(size=(len(WEIGHTS), D))
ROOTS = np.eye(D) + _rng.normal(size=(len(WEIGHTS), D, D)) / (2 * np.sqrt(D))


def write_file(folder: Path, number: int, n_files: int) -> None:
    rng = np.random.default_rng([1, number])
    positions = (number + (np.arange(FILE_ROWS) + 0.5) / FILE_ROWS) / n_files
    labels = np.searchsorted(WEIGHTS.cumsum(), positions)
    X = rng.standard_normal((FILE_ROWS, D), np.float32)
    for k in np.unique(labels):
        rows = slice(*np.searchsorted(labels, [k, k + 1]))
        z = np.sqrt(DFS[k] / rng.chisquare(DFS[k], len(X[rows])))
        X[rows] = LOCATIONS[k] + z[:, None] * (X[rows] @ ROOTS[k].T)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(D)])
    frame.to_parquet(folder / f"part.{number}.parquet")


def local_cluster(n_workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit="1.5GB",
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def read(table: dd.DataFrame) -> None:
    """Decode every column of every partition, and keep nothing."""
    dask.compute(*map(dask.delayed(len), table.to_delayed()))


def print_errors(model: GSMDensity) -> None:
    distances = np.linalg.norm(LOCATIONS[:, None] - model.locations_, axis=2)
    _, order = linear_sum_assignment(distances)
    print(
        f"  Largest error of a weight: {abs(model.weights_[order] - WEIGHTS).max():.1e}"
    )
    print(f"  Of a location: {abs(model.locations_[order] - LOCATIONS).max():.1e}")
    if model.prior == "student":
        dfs = np.array([prior.df for prior in model.priors_])[order]
        errors = model.scatters_[order] - ROOTS @ ROOTS.mT
        print(f"  Of a scatter: {abs(errors).max():.1e}")
        print(f"  Of the degrees of freedom: {abs(dfs - DFS).max():.1e}")


def measure(folder: Path, n_workers: int, priors: list[str]) -> list[GSMDensity]:
    models = [GSMDensity(prior, len(WEIGHTS), random_state=0) for prior in priors]
    with local_cluster(n_workers) as cluster, Client(cluster) as client:
        table = dd.read_parquet(folder)
        client.run(GSMDensity)  # The workers import the package before any timing.
        reading = min(seconds(read, table) for _ in range(n_workers))
        for model in models:
            fitting = seconds(model.fit, table)
            times = f"{reading:.1f} s", f"{fitting:.1f} s", f"{fitting / reading:.1f}"
            print_row(n_workers, model.prior, *times, model.n_iter_)
        if n_workers == 2:
            with tempfile.TemporaryDirectory() as scores:
                lazy = models[0].score_samples(table.partitions[:10]).to_frame()
                writing = seconds(lazy.to_parquet, scores)
                print(f"  The scores of ten files, to Parquet: {writing:.1f} s")
            # This shows the cost that more workers wouldn't share.
            rows = client.scatter(models[0].sample(1_100_000))
            many = da.from_delayed(dask.delayed(rows), (1_100_000, D), float)
            wait(many := many.rechunk((1100, D)).persist())
            fixed = seconds(clone(models[0]).fit, many)
            print(f"  A fit to 1,000 partitions of 1,100 rows: {fixed:.1f} s")
    return models


def measure_spark(folder: Path) -> None:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.ml.clustering import GaussianMixture
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    options = {"spark.ui.enabled": False, "spark.driver.memory": "3g"}
    options["spark.driver.host"] = "127.0.0.1"
    with SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as s:
        table = s.read.parquet(str(folder))
        rows = VectorAssembler(inputCols=table.columns, outputCol="features")
        start = time.perf_counter()
        mixture = GaussianMixture(k=len(WEIGHTS), maxIter=10, seed=0)
        model = mixture.fit(rows.transform(table))
        print(f"Spark: {time.perf_counter() - start:.1f} s")
        print("  Weights:", np.sort(model.weights)[::-1].round(3), "for", WEIGHTS)


def main(folder: Path, millions: int, uses_spark: bool) -> None:
    if not folder.exists():
        folder.mkdir(parents=True)
        files = [dask.delayed(write_file)(folder, i, millions) for i in range(millions)]
        print(f"Writing the files took {seconds(dask.compute, *files):.0f} s.")
    sizes = [path.stat().st_size for path in folder.iterdir()]
    print(f"{len(sizes)} files of {FILE_ROWS:,} rows and {np.mean(sizes) / 1e6:.0f} MB")
    if uses_spark:
        measure_spark(folder)
        return
    print_header("Workers", "Prior", "One reading", "Fit", "Readings", "E-steps")
    models = measure(folder, 2, ["nonparametric", "student"])
    measure(folder, 1, ["nonparametric"])
    for model in models:
        print(f"With the {model.prior} prior:")
        print_errors(model)
        size = len(pickle.dumps(model._fit.state.statistics))
        print(f"  A partition's statistics: {size / 1e3:.0f} kB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("millions", type=int, nargs="?", default=100)
    parser.add_argument("--spark", action="store_true")
    main(*vars(parser.parse_args()).values())
