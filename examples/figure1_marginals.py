"""Figure 1 of the paper: symmetrized gamma laws fitted to histograms of a subband.

Name image files after the script to draw it for them.
"""

import sys

from matplotlib import pyplot as plt

from sklearn_gsm import WaveletNeighborhoods, datasets, fit_histogram
from sklearn_gsm.display import HistogramDisplay

images = sys.argv[1:] or datasets.load_sample_photos()[:4]
figure, [axes] = plt.subplots(
    1,
    len(images),
    figsize=(3.2 * len(images), 3.2),
    squeeze=False,
    layout="constrained",
)
for i, (image, ax) in enumerate(zip(images, axes, strict=True)):
    x = WaveletNeighborhoods(level=1, neighborhood="center").fit_transform([image])
    model = fit_histogram(x, "gamma")
    HistogramDisplay.from_estimator(model, x, ax=ax, name="gamma", color="C3")
    ax.set_title(f"Image {i}: shape {model.prior_.shape:.2f}")
figure.savefig("figure1_marginals.png")
print("Saved figure1_marginals.png")
