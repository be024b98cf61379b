"""How much two aligned vein maps agree, cell by cell.

Any two hands can be bent until a few straight veins lie on each other, so plain correlation flatters strangers.
A cell therefore counts by its agreement in the direction in which it agrees *least*: a lone line says nothing
along its own length, while a fork, a bend or the tissue's grain pins both directions down.
"""

import numpy as np

from dorsa.machine import kernel

_CELLS, _CELL = 16, 8
_SIZE = _CELLS * _CELL

_ROUNDING = 0.02
"""Share of a cell's gradient energy that is added in every direction, so that a clean line has a cross direction."""

_FLOOR = 40.0
"""Squared gradient that is added for each pixel, so that flat skin agrees on nothing. A vein's is about 3,000."""


@kernel
def cell_sums(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """``(7, 16, 16)``, over the pixels where both ``(128, 128)`` maps have skin, which is where they are not 0.

    The sums are the pixels' count; xx, yy and xy of the products of one gradient with the other;
    and xx, yy and xy of the mean of each gradient's product with itself.
    """
    sums = np.zeros((7, _CELLS, _CELLS), np.float32)
    first, second, half = one.ravel(), other.ravel(), np.float32(0.5)
    for row in range(_CELLS):
        columns = np.zeros(7 * _SIZE, np.float32)
        for y in range(max(row * _CELL, 1), min((row + 1) * _CELL, _SIZE - 1)):
            for x in range(_SIZE):
                at = np.uint64(y * _SIZE + x)
                left, right, up, down = (
                    at - np.uint64(1),
                    at + np.uint64(1),
                    at - np.uint64(_SIZE),
                    at + np.uint64(_SIZE),
                )
                both = np.float32(1) if first[at] * second[at] else np.float32(0)
                first_x, first_y = (first[right] - first[left]) * both, (first[down] - first[up]) * both
                second_x, second_y = (second[right] - second[left]) * both, (second[down] - second[up]) * both
                columns[x] += both
                columns[x + _SIZE] += first_x * second_x
                columns[x + 2 * _SIZE] += first_y * second_y
                columns[x + 3 * _SIZE] += half * (first_x * second_y + first_y * second_x)
                columns[x + 4 * _SIZE] += half * (first_x * first_x + second_x * second_x)
                columns[x + 5 * _SIZE] += half * (first_y * first_y + second_y * second_y)
                columns[x + 6 * _SIZE] += half * (first_x * first_y + second_x * second_y)
        for term in range(7):
            for column in range(_CELLS):
                for x in range(_CELL):
                    sums[term, row, column] += columns[term * _SIZE + column * _CELL + x]
    return sums


@kernel
def cell_evidence(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """``(16, 16)``: each cell's least directional correlation, squared, times the share of it that is skin."""
    sums = cell_sums(one, other)
    evidence = np.zeros((_CELLS, _CELLS))
    for row in range(_CELLS):
        for column in range(_CELLS):
            count, cross_xx, cross_yy, cross_xy, xx, yy, xy = sums[:, row, column]
            if count:
                padding = _ROUNDING * (xx + yy) + _FLOOR * count
                xx, yy = xx + padding, yy + padding
                determinant = xx * yy - xy * xy
                mean = (yy * cross_xx + xx * cross_yy - 2 * xy * cross_xy) / (2 * determinant)
                product = (cross_xx * cross_yy - cross_xy * cross_xy) / determinant
                least = mean - np.sqrt(max(mean * mean - product, 0))  # the smaller generalised eigenvalue
                evidence[row, column] = max(least, 0) ** 2 * count / _CELL**2
    return evidence
