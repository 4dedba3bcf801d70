"""Defects in scikit-image's brick, grass and gravel, and the classes of their tiles."""

from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter
from skimage import data, draw
from skimage.feature import local_binary_pattern
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from timing import print_header, print_row

from sklearn_gsm import ImageDensity, SubbandModel

TEXTURES = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
KINDS = ["Scratched", "Foreign", "Blurred", "Flat"]
SIDES = [24, 32, 40, 48]


def damage(sound, kind, others, rng):
    """Return an image with one defect of each size, and the mask of those defects."""
    image, mask = sound.astype(float), np.zeros(sound.shape, bool)
    for i, side in enumerate(SIDES):
        y, x = rng.integers(256 - side), 128 * i + rng.integers(128 - side)
        region = np.s_[y : y + side, x : x + side]
        if kind == "Scratched":
            start, end = x + rng.integers(side - 1, size=2)
            rows, columns = draw.line(y, start, y + side - 1, end)
            region = np.tile(rows, 2), np.r_[columns, columns + 1]
            image[region] += rng.choice([-2, 2]) * sound.std()
        elif kind == "Foreign":
            patch = others[i % 2][region]
            patch = (patch - patch.mean()) / patch.std()
            image[region] = sound.mean() + sound.std() * patch
        elif kind == "Blurred":
            image[region] = gaussian_filter(image, 2)[region]
        else:
            image[region] = image[region].mean()
        mask[region] = True
    return image.round().clip(0, 255), mask


def find_defects():
    """Fit to the top half of each texture, and damage the bottom half."""
    print_header("Texture", "n_levels", *KINDS, "Sound pixels above 2")
    for name, n_levels in product(TEXTURES, [2, 0]):
        top, bottom = np.split(TEXTURES[name], 2)
        others = [texture for key, texture in TEXTURES.items() if key != name]
        rng = np.random.default_rng(0)
        images, masks = zip(
            *(damage(bottom, k, others, rng) for k in KINDS), strict=True
        )
        model = ImageDensity(n_levels=n_levels, random_state=0).fit([top])
        sound, *maps = model.anomaly_maps([bottom, *images])
        areas = map(roc_auc_score, map(np.ravel, masks), map(np.ravel, maps))
        print_row(
            name, n_levels, *(f"{a:.3f}" for a in areas), f"{np.mean(sound > 2):.1%}"
        )


def tiles(half, side):
    """Cut the top or the bottom half of each texture into tiles, and label them."""
    images, labels = [], []
    for name, y, x in product(TEXTURES, range(0, 256, side), range(0, 512, side)):
        images.append(np.split(TEXTURES[name], 2)[half][y : y + side, x : x + side])
        labels.append(name)
    return images, labels


def binary_patterns(images):
    """Count the 59 uniform local binary patterns of 8 neighbours."""
    codes = [local_binary_pattern(image, 8, 1, "nri_uniform") for image in images]
    return [np.bincount(code.astype(int).ravel(), minlength=59) for code in codes]


def classify():
    """Train on the top halves, and test on the bottom ones."""
    extractors = {
        '`"scores"`': SubbandModel(random_state=0),
        '`"normalized"`': SubbandModel(features="normalized", random_state=0),
        '`"normalized"`, as in Textures': SubbandModel(
            wavelet="db3", n_levels=2, neighborhood="3x3", features="normalized"
        ),
        "Local binary patterns": FunctionTransformer(binary_patterns),
    }
    print_header("Features", "Side of a tile", "Accuracy", "At half contrast")
    for name, side in product(extractors, [32, 64]):
        images, labels = tiles(1, side)
        faded = [((x + x.mean()) / 2).round().astype(np.uint8) for x in images]
        model = make_pipeline(extractors[name], StandardScaler(), LogisticRegression())
        model.fit(*tiles(0, side))
        print_row(
            name, side, *(f"{model.score(X, labels):.1%}" for X in (images, faded))
        )


if __name__ == "__main__":
    find_defects()
    print()
    classify()
