"""Importing the package changes nothing in the process."""

import subprocess
import sys

SCRIPT = """
import os, sys, tracemalloc, warnings
import numpy as np, PIL.Image, pywt, scipy.interpolate, scipy.ndimage, tifffile
import sklearn.decomposition, sklearn.frozen, sklearn.pipeline, threadpoolctl

def state():
    threads = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    generator = np.random.get_state()[1].tolist()
    return threads, generator, dict(os.environ), warnings.filters[:], np.geterr()

before = state()
tracemalloc.start()
import sklearn_gsm
kept, peak = tracemalloc.get_traced_memory()
assert state() == before
assert not {"dask", "matplotlib"} & set(sys.modules)
# Freeing a large array would raise the thresholds of glibc's allocator for good.
assert peak - kept < 4e6, peak - kept
"""


def test_importing_leaves_settings_the_allocator_and_the_extras_alone():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
