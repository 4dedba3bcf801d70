"""Figure 2 of the paper: normalized coefficients are nearly Gaussian.

Name image files after the script to draw it for them.
"""

import sys

from matplotlib import pyplot as plt
from scipy.stats import norm
from sklearn.pipeline import make_pipeline

from sklearn_gsm import DivisiveNormalizer, WaveletNeighborhoods, datasets
from sklearn_gsm.display import HistogramDisplay

images = sys.argv[1:] or datasets.load_sample_photos()[:4]
normalize = make_pipeline(WaveletNeighborhoods(), DivisiveNormalizer(columns="center"))
figure, [axes] = plt.subplots(
    1,
    len(images),
    figsize=(3.2 * len(images), 3.2),
    squeeze=False,
    layout="constrained",
)
for i, (image, ax) in enumerate(zip(images, axes, strict=True)):
    x = normalize.fit_transform([image])
    HistogramDisplay.from_estimator(
        norm(x.mean(), x.std()), x, ax=ax, name="Gaussian", color="C3"
    )
    ax.set(title=f"Image {i}", xlabel="normalized coefficient")
figure.savefig("figure2_normalized.png")
print("Saved figure2_normalized.png")
