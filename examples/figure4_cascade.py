"""Figure 4 of the paper: pairs of coefficients, in an image and in the cascade.

Name an image file after the script to draw it for that.
"""

import sys

import numpy as np
from matplotlib import pyplot as plt

from sklearn_gsm import GSMCascade, SteerablePyramid, datasets
from sklearn_gsm.display import ConditionalHistogramDisplay, JointContourDisplay

[image] = sys.argv[1:2] or datasets.load_sample_photos()[3:4]
band = SteerablePyramid(1, is_complex=True).decompose(image, [(0, 0)])[0, 0]
band /= band.real.std()
model = GSMCascade(mu=0.92, random_state=0)

figure, axes = plt.subplots(4, 4, figsize=(10, 10), layout="constrained")
for column, separation in zip(axes.T, (0, 4, 8, 128), strict=True):
    # The band responds to vertical edges, so pairs lie side by side.
    first, second = band.real[:, : -separation or None], band.real[:, separation:]
    observed = np.c_[first.ravel(), (second if separation else band.imag).ravel()]
    sources = {"image": observed, "model": model.sample_pairs(separation, 500_000)}
    for row, (name, pairs) in enumerate(sources.items()):
        for ax, display in zip(
            column[row::2],
            (JointContourDisplay, ConditionalHistogramDisplay),
            strict=True,
        ):
            display.from_samples(pairs, ax=ax, labels=("first", "second"))
            ax.set_title(f"{name}, separation {separation}", fontsize="medium")
figure.savefig("figure4_cascade.png")
print("Saved figure4_cascade.png")
