"""The relief of the skin at the width of a vein, as it would be without hair, pen marks, dust and noise.

A band-pass filter would give the relief of all of them. A small network, which learnt on generated hands
with and without such damage, gives that of the skin alone.
"""

from pathlib import Path

import cv2
import numpy as np

from dorsa.capture.network import folded, run_network

CLEANER = Path(__file__).with_name("cleaner.npz")
"""``scripts/train_cleaner.py`` rebuilds it."""


def contrast_of(pixels: np.ndarray, brightness: float) -> np.ndarray:
    """``uint8`` pixels as log brightness about the skin's mean. An offset keeps the dark rim's noise down."""
    levels = 5 * np.log(np.arange(256, dtype=np.float32) * np.float32(0.8 / (brightness + 1)) + np.float32(0.2))
    return cv2.LUT(pixels, levels)


def plain_relief(contrast: np.ndarray) -> np.ndarray:
    """The band-pass filter, at half the size: negative on veins, where it is about −1."""
    half = cv2.resize(contrast, None, fx=0.5, fy=0.5)
    return cv2.Laplacian(cv2.GaussianBlur(half, (7, 7), 1.0), -1, scale=-10)


def clean_relief(contrast: np.ndarray) -> np.ndarray:
    """What ``plain_relief`` would give on undamaged skin. The sides must divide by 4."""
    return run_network(CLEANER, network_input(contrast))[0]


def network_input(contrast: np.ndarray) -> np.ndarray:
    """Folded, and with the light taken out."""
    planes = folded(contrast)
    return planes - cv2.blur(cv2.resize(contrast, None, fx=0.5, fy=0.5), (7, 7))
