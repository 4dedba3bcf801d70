"""Draw where a photograph is unlikely under a model fitted to other photographs."""

from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline

from sklearn_gsm import GSMDensity, WaveletNeighborhoods
from sklearn_gsm.datasets import load_sample_photos

photo, *others = load_sample_photos()
model = make_pipeline(WaveletNeighborhoods(level=1), GSMDensity()).fit(others)
[surprise] = model[0].locate([photo]).to_maps(-model.score_samples([photo]))

figure = Figure(figsize=(9, 4.2), layout="constrained")
left, right = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": []})
left.imshow(photo, cmap="gray")
left.set_title("Photograph")
figure.colorbar(right.imshow(surprise, cmap="magma"), label="nats per row")
right.set_title("Negative log-density at level 1")
figure.savefig("map_of_surprise.png")
print("Saved map_of_surprise.png")
