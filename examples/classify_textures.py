"""Tell textures apart by how likely their subbands are."""

from itertools import product

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gsm import SubbandModel
from sklearn_gsm.datasets import load_sample_photos

camera, _, aero, china, flower = load_sample_photos()
textures = {
    "grass": camera[250:378, 380:508],
    "field": aero[250:378, 370:498],
    "foliage": china[299:427, 340:468],
    "petals": flower[150:278, 240:368],
}


def crops(columns):
    """Cut each texture into 32x32 crops, at these distances from its left edge."""
    places = list(product(textures, range(0, 128, 32), columns))
    images = [textures[name][y : y + 32, x : x + 32] for name, y, x in places]
    return images, [name for name, _, _ in places]


training, test = crops([0, 64]), crops([32, 96])
classifier = make_pipeline(
    SubbandModel(random_state=0), StandardScaler(), LogisticRegression()
)
accuracy = classifier.fit(*training).score(*test)
print(f"{accuracy:.0%} of {len(test[1])} held-out crops named correctly")
