"""Show what generalized divisive normalization learns on a subband of photographs.

To draw it for your own images, pass their paths on the command line.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from sklearn_gsm import DivisiveNormalizer, WaveletNeighborhoods, datasets

images = sys.argv[1:] or datasets.load_sample_photos()
neighborhoods = WaveletNeighborhoods("db4", max_samples=30_000, random_state=0)
rows, names = neighborhoods.fit_transform(images), neighborhoods.get_feature_names_out()
normalizer = DivisiveNormalizer("generalized").fit(rows)

# Each weight is multiplied by the typical size of what it weighs.
filters = normalizer.matrix_ * rows.std(axis=0)
z = (rows - normalizer.location_) @ normalizer.matrix_.T
terms = normalizer.gamma_ * np.median(np.abs(z), axis=0) ** normalizer.alpha_
shares = terms / terms.sum(axis=1, keepdims=True)

figure = Figure(figsize=(10, 4.7), layout="constrained")
left, right = figure.subplots(1, 2, sharey=True)
filters /= np.abs(filters).max(axis=1, keepdims=True)
figure.colorbar(left.imshow(filters, "RdBu_r", vmin=-1, vmax=1))
figure.colorbar(right.imshow(shares, "Greys", vmin=0))
left.set(title="The linear map", ylabel="Output")
right.set(title="Each column's share in the divisor")
left.set_yticks(range(len(names)), names)
for ax in (left, right):
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
figure.savefig("learned_normalization.png")
print("Saved learned_normalization.png")
