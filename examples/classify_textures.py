"""Tell textures apart by how likely their subbands are."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gsm import SubbandModel
from sklearn_gsm.datasets import load_sample_photos

camera, _, aero, china, _ = load_sample_photos()
textures = {
    "grass": camera[416:512, 160:480],
    "fields": aero[:96, :320],
    "foliage": china[331:427, 320:640],
}


def crops(columns):
    """Cut each texture into 32x32 crops, at these distances from its left edge."""
    places = [(name, y, x) for name in textures for y in (0, 32, 64) for x in columns]
    images = [textures[name][y : y + 32, x : x + 32] for name, y, x in places]
    return images, [name for name, _, _ in places]


training, test = crops(np.arange(0, 320, 64)), crops(np.arange(32, 320, 64))
classifier = make_pipeline(
    SubbandModel(random_state=0), StandardScaler(), LogisticRegression()
)
accuracy = classifier.fit(*training).score(*test)
print(f"{accuracy:.0%} of {len(test[1])} held-out crops named correctly")
