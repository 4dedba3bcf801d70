"""Choose a prior for wavelet coefficients, holding out whole photographs."""

from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut

from sklearn_gsm import GSMDensity, WaveletNeighborhoods
from sklearn_gsm.datasets import load_sample_photos

photos = load_sample_photos()
neighborhoods = WaveletNeighborhoods(level=1, max_samples=10_000, random_state=0)
rows = neighborhoods.fit_transform(photos)

# Neighbouring rows share coefficients, so folds must not split a photograph.
priors = ["gaussian", "gamma", "student", "lognormal", "nonparametric"]
search = GridSearchCV(GSMDensity(), {"prior": priors}, cv=LeaveOneGroupOut())
search.fit(rows, groups=neighborhoods.locate(photos).image)

print("Held-out log-density, in nats per row of 12 coefficients")
for prior, score in zip(priors, search.cv_results_["mean_test_score"], strict=True):
    print(f"{prior:>14} {score:7.2f}")
