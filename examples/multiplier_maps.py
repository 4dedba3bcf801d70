"""Fit the cascade to a photograph, and draw the multipliers that it infers."""

from sklearn_gsm import GSMCascade, datasets
from sklearn_gsm.display import SubbandDisplay

camera = datasets.load_sample_photos()[0]
model = GSMCascade(random_state=0).fit([camera])
print(f"mu = {model.mu_:.3f}; {model.bits_per_pixel([camera])[0]:.2f} bits per pixel")
SubbandDisplay.from_estimator(model, camera).figure_.savefig("multiplier_maps.png")
print("Saved multiplier_maps.png")
