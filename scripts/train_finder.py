"""Train the hand finder on generated scenes, and write src/dorsa/capture/finder.npz.

    pip install -e ".[train]" && python scripts/train_finder.py

It takes about 40 minutes on one core. No real image goes into it.
"""

import cv2
import numpy as np
import torch
from rich.progress import track
from torch import nn
from torch.nn import functional

from dorsa.capture.network import SIDE, USUAL_RADIUS, WEIGHTS, network_input, u_net
from dorsa.datasets.synthetic.damage import exposed
from dorsa.datasets.synthetic.scenes import random_scene
from dorsa.machine import in_parallel

SCENES, STEPS, BATCH = 48_000, 24_000, 32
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


def batch_of(examples: list[tuple[np.ndarray, np.ndarray]], rng: np.random.Generator) -> list[torch.Tensor]:
    """Random examples, each turned, mirrored and given another tone curve."""
    frames, truths = [], []
    for index in rng.integers(len(examples), size=BATCH):
        turns, mirror = rng.integers(4), rng.choice([-1, 1])
        frame, truth = (np.rot90(planes, turns)[::mirror] for planes in examples[index])
        curve = exposed(np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2))).ravel()
        frames.append(network_input(curve[frame]))
        truths.append(truth.transpose(2, 0, 1) / np.float32(255))
    return [torch.from_numpy(np.array(stack)).to(memory_format=torch.channels_last) for stack in (frames, truths)]


class Finder(nn.ModuleDict):
    def __init__(self) -> None:
        shapes = {"in": (4, CHANNELS[0]), "deep": (CHANNELS[3], CHANNELS[3])}
        for level in (1, 2, 3):
            fewer, more = CHANNELS[level - 1 : level + 1]
            shapes |= {f"down{level}": (fewer, more), f"mix{level}": (more, more)}
            shapes |= {f"up{level}": (more, fewer), f"merge{level}": (fewer, fewer)}
        layers = {
            name: nn.Sequential(nn.Conv2d(*shape, 3, padding=1, bias=False), nn.BatchNorm2d(shape[1]), nn.ReLU(True))
            for name, shape in shapes.items()
        }
        super().__init__(layers | {"out": nn.Sequential(nn.Conv2d(CHANNELS[0], 4, 3, padding=1))})

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        def layer(name: str, inputs: torch.Tensor) -> torch.Tensor:
            return self[name](inputs)

        return u_net(planes, layer, nn.MaxPool2d(2), nn.Upsample(scale_factor=2))

    def save(self) -> None:
        arrays = {}
        for name, layer in self.eval().items():
            fused = layer[0] if name == "out" else nn.utils.fuse_conv_bn_eval(layer[0], layer[1])
            arrays[name] = fused.weight.detach().flatten(2).contiguous().half().numpy()
            arrays[f"{name}.bias"] = fused.bias.detach().half().numpy()
        np.savez_compressed(WEIGHTS, **arrays)


def loss(outputs: torch.Tensor, truths: torch.Tensor) -> torch.Tensor:
    """Small hands and what covers the skin weigh more than their few pixels would."""
    limb, skin, back, size = truths.split(1, dim=1)
    weights = 1 + limb * 0.25 / (limb.mean((2, 3), keepdim=True) + 0.05) + (limb - skin).clamp(0)
    masks = functional.binary_cross_entropy_with_logits(outputs[:, :3], truths[:, :3], weights)
    octaves_off = outputs[:, 3:] - ((size - 1) * OCTAVES - np.log2(USUAL_RADIUS))
    return masks + 0.5 * (octaves_off.abs() * back).mean()


def train(finder: Finder, examples: list[tuple[np.ndarray, np.ndarray]], steps: int) -> None:
    finder.to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(finder.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps, pct_start=0.1)
    rng = np.random.default_rng(0)
    for _ in track(range(steps), "Training"):
        frames, truths = batch_of(examples, rng)
        with torch.autocast("cpu"):
            outputs = finder(frames)
        optimiser.zero_grad()
        loss(outputs.float(), truths).backward()
        optimiser.step()
        schedule.step()


if __name__ == "__main__":
    torch.manual_seed(0)
    scenes, network = list(track(in_parallel(example, range(SCENES)), "Generating", SCENES)), Finder()
    train(network, scenes, STEPS)
    network.save()
