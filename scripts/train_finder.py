"""Train the hand finder on generated scenes, and write src/dorsa/capture/finder.npz.

    pip install -e ".[train]" && python scripts/train_finder.py

It takes about 25 minutes on one core. No real image goes into it.
"""

from functools import partial

import cv2
import numpy as np
import torch
from rich.progress import track
from torch.nn import functional
from training import UNet, train

from dorsa.capture.segmenting import FINDER, SIDE, USUAL_RADIUS, network_input
from dorsa.datasets.synthetic.damage import exposed
from dorsa.datasets.synthetic.scenes import random_scene
from dorsa.machine import in_parallel

SCENES, STEPS, BATCH = 40_000, 16_000, 32
CHANNELS = (12, 24, 32, 48)

OCTAVES = 5
"""The range of radii that a byte of truth holds, below the frame's side."""


def example(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A frame as the network sees it, and the truth at the size of its output, both ``uint8``."""
    scene = random_scene((2 * SIDE, 2 * SIDE), np.random.default_rng(seed))
    size = np.full_like(scene.back, np.log2(scene.radius / len(scene.frame)) / OCTAVES + 1)
    truth = np.dstack([scene.limb, scene.skin, scene.back, size]).astype(np.float32)
    frame, truth = (
        exposed(cv2.resize(planes, (side, side), interpolation=cv2.INTER_AREA))
        for planes, side in ((scene.frame, SIDE), (truth, SIDE // 2))
    )
    return frame, truth


def batch_of(examples: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random examples, each turned, mirrored and given another tone curve."""
    frames, truths = [], []
    for index in rng.integers(len(examples), size=BATCH):
        turns, mirror = rng.integers(4), rng.choice([-1, 1])
        frame, truth = (np.rot90(planes, turns)[::mirror] for planes in examples[index])
        curve = exposed(np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2))).ravel()
        frames.append(network_input(curve[frame]))
        truths.append(truth.transpose(2, 0, 1) / np.float32(255))
    return np.array(frames), np.array(truths)


def loss(outputs: torch.Tensor, truths: torch.Tensor) -> torch.Tensor:
    """Small hands and what covers the skin weigh more than their few pixels would."""
    limb, skin, back, size = truths.split(1, dim=1)
    weights = 1 + limb * 0.25 / (limb.mean((2, 3), keepdim=True) + 0.05) + (limb - skin).clamp(0)
    masks = functional.binary_cross_entropy_with_logits(outputs[:, :3], truths[:, :3], weights)
    octaves_off = outputs[:, 3:] - ((size - 1) * OCTAVES - np.log2(USUAL_RADIUS))
    return masks + 0.8 * (octaves_off.abs() * back).mean()


if __name__ == "__main__":
    scenes = list(track(in_parallel(example, range(SCENES)), "Generating", SCENES))
    train(UNet(CHANNELS), partial(batch_of, scenes), loss, STEPS).save(FINDER)
