"""Deconvolve a widefield microscope's z-stack, and show it in xy and xz."""

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import convolve

from sklearn_gsm import GSMDeconvolver

# The PSF is the diffraction of a round pupil. A voxel is twice as long along z.
radii = np.hypot(*np.meshgrid(*[np.fft.fftfreq(64)] * 2)) / 0.2
phases = np.multiply.outer(0.9 * np.arange(-8, 9), radii**2)
fields = np.fft.fftshift(np.fft.ifft2((radii <= 1) * np.exp(1j * phases)), (1, 2))
psf = np.abs(fields[:, 20:45, 20:45]) ** 2

# Three cells each have a membrane and a nucleus. They reach beyond the stack.
z, y, x = np.ogrid[-40:40:2, -44:44, -44:44]
scene = np.zeros((40, 88, 88))
for cz, cy, cx, radius in [(0, 0, -13, 16), (8, 3, 22, 18), (-10, -30, 3, 18)]:
    distances = np.sqrt((z - cz) ** 2 + (y - cy) ** 2 + (x - cx) ** 2)
    scene += 300 * np.exp(-(((distances - radius) / 1.3) ** 2))
    scene += 200 * np.clip(radius / 3 - distances, 0, 1)
light = convolve(scene, psf / psf.sum(), "valid")
stack = np.random.default_rng(0).poisson(light.clip(0))
clean = scene[8:-8, 12:-12, 12:-12]

sharp = GSMDeconvolver(psf, volume=True).transform(stack)

figure = Figure(figsize=(10, 6.2), layout="constrained")
ticks = {"xticks": [], "yticks": []}
axes = figure.subplots(2, 3, subplot_kw=ticks, height_ratios=[64, 48])
volumes = {"The stack": stack, "Deconvolved": sharp, "The scene": clean}
for (xy, xz), (name, volume) in zip(axes.T, volumes.items(), strict=True):
    top = stack.max() if volume is stack else 300
    xy.imshow(volume[12], cmap="gray", vmin=0, vmax=top)
    xz.imshow(volume[:, 32], cmap="gray", vmin=0, vmax=top, aspect=2)
    xy.set_title(name)
axes[0, 0].set_ylabel("xy")
axes[1, 0].set_ylabel("xz")
figure.savefig("volumes.png")
print("Saved volumes.png")
