"""Count the bits of quantized wavelet coefficients under a learned entropy model."""

import numpy as np

from sklearn_gsm import MonotoneCDFDensity, WaveletNeighborhoods
from sklearn_gsm.datasets import load_sample_photos

photo, *others = load_sample_photos()
subband = WaveletNeighborhoods("db4", neighborhood="center").fit(others)
training, test = subband.transform(others), subband.transform([photo])

print("step  bits per coefficient  entropy of the photograph's own histogram")
for step in (1, 4, 16):
    model = MonotoneCDFDensity(bin_width=step).fit(step * np.round(training / step))
    quantized = step * np.round(test / step)
    shares = np.unique(quantized, return_counts=True)[1] / len(quantized)
    bits = model.code_length(quantized).mean()
    print(f"{step:4} {bits:21.3f} {-shares @ np.log2(shares):8.3f}")
