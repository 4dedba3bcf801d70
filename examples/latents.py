"""From an autoencoder's latents to bits, with and without context.

The autoencoder is the simplest there is: a linear map from blocks of 4 x 4 pixels to
five channels. Latents from a neural network go through the same steps, once their
channels are on the last axis.

The range coder comes from another package: pip install constriction
"""

import numpy as np
from constriction import stream
from sklearn.decomposition import PCA

from sklearn_gsm import ImageDensity, MonotoneCDFDensity
from sklearn_gsm.datasets import load_sample_photos

N_CHANNELS = 5
LIMIT = 100  # The coder takes the integers from -LIMIT to LIMIT.
VALUES = range(-LIMIT, LIMIT + 1)
CATEGORICAL = stream.model.Categorical(perfect=False)


def encode(model, latents):
    """Code each group of integers by its probabilities, given those before."""
    encoder = stream.queue.RangeEncoder()
    for index, probabilities in model.predict_pixels(latents, VALUES):
        symbols = (latents[index] + LIMIT).astype(np.int32)
        encoder.encode(symbols, CATEGORICAL, probabilities)
    return encoder.get_compressed()


def decode(model, words, shape):
    """Fill in blank latents, whose decoded values predict the next group."""
    decoder, latents = stream.queue.RangeDecoder(words), np.zeros(shape, int)
    for index, probabilities in model.predict_pixels(latents, VALUES):
        latents[index] = decoder.decode(CATEGORICAL, probabilities) - LIMIT
    return latents


if __name__ == "__main__":
    # Three photographs give 192 crops of 64 x 64 pixels, or 16 x 16 blocks.
    photos = np.array(load_sample_photos()[:3])
    blocks = photos.reshape(3, 8, 16, 4, 8, 16, 4).transpose(0, 1, 4, 2, 5, 3, 6)
    blocks = blocks.reshape(-1, 16, 16, 16)
    training, test = blocks[::6], blocks[3::6]
    autoencoder = PCA(N_CHANNELS).fit(training.reshape(-1, 16))

    def quantized_latents(crops, step):
        """Return integers of shape (n_crops, height, width, n_channels)."""
        latents = autoencoder.transform(crops.reshape(-1, 16)) / step
        return latents.round().astype(int).reshape(-1, 16, 16, N_CHANNELS)

    print("Step  Bits per latent: factorized  with context")
    for step in (16, 128):
        known, new = quantized_latents(training, step), quantized_latents(test, step)
        factorized = MonotoneCDFDensity(bin_width=1).fit(known.reshape(-1, N_CHANNELS))
        without = (
            factorized.code_length(new.reshape(-1, N_CHANNELS)).mean() / N_CHANNELS
        )
        model = ImageDensity(n_levels=0, bin_width=1, random_state=0).fit(known)
        with_context = model.bits_per_pixel(new).mean() / N_CHANNELS
        print(f"{step:4} {without:28.3f} {with_context:13.3f}")

    latents = new[20]
    words = encode(model, latents)
    print(f"One crop, predicted: {model.bit_maps([latents])[0].sum() / 8:.0f} bytes")
    print(f"One crop, coded:     {words.nbytes} bytes")
    decoded = decode(model, words, latents.shape)
    print("Decoded exactly:", np.array_equal(decoded, latents))
