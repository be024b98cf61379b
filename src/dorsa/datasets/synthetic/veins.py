"""Grow the veins of one hand.

Everyone shares the plan: a vein leaves each gap between the knuckles, they meet in a broken arch, and a few trunks
drain the arch towards the wrist. That is why some strangers look alike. Where each runs is the hand's own.
"""

import cmath
from itertools import pairwise
from random import Random

from dorsa.datasets.synthetic.outline import ELBOW, WRIST, Build
from dorsa.datasets.synthetic.strokes import Stroke


def grow_veins(build: Build, random: Random) -> list[Stroke]:
    """The veins in hand units, as dark as on a hand of ordinary contrast."""
    network = _Network(random)
    sources = build.gaps()
    arch_height = random.gauss(0.25, 0.17)
    arch = [
        complex(source.real * 0.94 + random.gauss(0, 0.09), min(0.6, random.gauss(arch_height + sag, 0.2)))
        for source, sag in zip(sources, (-0.35, -0.15, 0.05, 0.2, -0.15), strict=True)
    ]
    calibres = [random.uniform(0.45, 0.9) for _ in arch]

    runs = [[0]]
    for node in range(1, len(arch)):
        if random.random() < 0.72:
            runs[-1].append(node)
        else:
            runs.append([node])
    for run in sorted(runs, key=len, reverse=True):
        outlet = min(random.choice(run), random.choice(run))
        for node in run:
            calibres[node] += 0.14 * len(run) * 0.65 ** abs(node - outlet)
        for near, far in pairwise(run):
            calibre = min(calibres[near], calibres[far])
            network.add(arch[near], arch[far], calibre, calibre)
        network.drain(arch[outlet], calibres[outlet])
        for node in run:
            if node != outlet and random.random() < 0.35:
                network.drain(arch[node], random.uniform(0.4, 0.9))

    for gap, (source, node) in enumerate(zip(sources, arch, strict=True)):
        if gap in (1, 2, 3):
            network.add(node, source, random.uniform(0.5, 0.95), random.uniform(0.2, 0.7))
        else:
            network.add(node, complex(source.real * 1.25, node.imag + random.gauss(0, 0.3)), calibres[gap], 0.5)
    for _ in range(random.randint(0, 3)):
        network.bridge()
    for _ in range(random.randint(5, 16)):
        network.sprout()
    return network.veins + network.forearm


class _Network:
    """The veins so far. A calibre of 1 is an ordinary trunk."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.veins: list[Stroke] = []
        self.forearm: list[Stroke] = []
        self.trunks: list[Stroke] = []

    def vein(self, start: complex, end: complex, first: float, last: float, depth: float = 0.0) -> Stroke:
        """A vein between two calibres. The deeper it dives towards its end, the wider and fainter it looks."""
        random, length = self.random, min(abs(end - start), 1.5)
        shallow = random.lognormvariate(0, 0.22)
        widths = (0.016 + 0.021 * first, (0.016 + 0.021 * last) * (1 + depth))
        darkness = (0.27 * first * shallow, 0.27 * last * shallow / (1 + 1.5 * depth))
        bends = [random.gauss(0, spread * length) for spread in (0.06, 0.025, 0.007)]
        return Stroke(start, end, widths, darkness, bends)

    def add(self, start: complex, end: complex, first: float, last: float, depth: float = 0.0) -> None:
        self.veins.append(self.vein(start, end, first, last, depth))

    def drain(self, node: complex, calibre: float) -> None:
        """Lead a node of the arch into a trunk that passes near, or else to the wrist and up the forearm."""
        random = self.random
        if self.trunks and random.random() < 0.6:
            junction = random.choice(self.trunks).at(random.uniform(0.3, 1))
            if node.imag - junction.imag > 0.7 * abs(node.real - junction.real):
                self.add(node, junction, calibre, calibre, random.uniform(0, 0.5))
                return
        wrist = complex(min(max(random.gauss(0.45 * node.real - 0.3, 0.25), -0.8), 0.45), WRIST - 0.1)
        depth = random.uniform(0.1, 1)
        self.add(node, wrist, calibre, calibre, depth)
        self.trunks.append(self.veins[-1])
        while wrist.imag > ELBOW:
            onward = complex(0.6 * wrist.real + random.gauss(0, 0.3), wrist.imag - random.uniform(1.5, 3))
            vein = self.vein(wrist, onward, calibre, calibre, depth)
            self.forearm.append(vein._replace(widths=vein.widths[1:] * 2, darkness=vein.darkness[1:] * 2))
            wrist = onward

    def anywhere(self) -> complex:
        return self.random.choice(self.veins).at(self.random.random())

    def bridge(self) -> None:
        """Close a loop between two veins."""
        start = self.anywhere()
        end = min((self.anywhere() for _ in range(4)), key=lambda point: abs(abs(point.real - start.real) - 0.45))
        calibre = self.random.uniform(0.3, 0.75)
        self.add(start, end, calibre, calibre)

    def sprout(self) -> None:
        """A small vein that forks off, mostly towards the fingers, and fades."""
        start, random = self.anywhere(), self.random
        heading = 1j * cmath.rect(random.uniform(0.3, 0.9), random.gauss(0, 0.9))
        self.add(start, start + heading, random.uniform(0.12, 0.42), random.uniform(0.03, 0.2))
