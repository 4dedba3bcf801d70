"""Figure 3 of the paper: normalization removes the bow tie from pairs of coefficients.

Name an image file after the script to draw it for that.
"""

import sys

from matplotlib import pyplot as plt

from sklearn_gsm import DivisiveNormalizer, WaveletNeighborhoods, datasets
from sklearn_gsm.display import ConditionalHistogramDisplay

images = sys.argv[1:2] or datasets.load_sample_photos()[2:3]
neighborhoods = WaveletNeighborhoods()
raw = neighborhoods.fit_transform(images)
normalized = DivisiveNormalizer().fit_transform(raw)
names = list(neighborhoods.get_feature_names_out())

figure, axes = plt.subplots(2, 3, figsize=(9, 6), layout="constrained")
for row, rows, title in zip(
    axes, (raw, normalized), ("raw", "normalized"), strict=True
):
    for ax, other in zip(row, ("parent", "orientation1", "orientation3"), strict=True):
        pairs = rows[:, [names.index(other), 0]]
        ConditionalHistogramDisplay.from_samples(
            pairs, ax=ax, labels=(other, "coefficient")
        )
        ax.set_title(title)
figure.savefig("figure3_bow_ties.png")
print("Saved figure3_bow_ties.png")
