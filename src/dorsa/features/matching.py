"""Match descriptors by the ratio test: Huang et al. 2015, section V-A.

Every distance is computed exactly, in integers, as ``|p|² + |r|² − 2 p·r``. Probe descriptors lie across the lanes of
a vector, so each lane keeps its own two nearest references and nothing is ever summed across lanes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dorsa.features.checks import FeatureError, require_between
from dorsa.machine import kernel

LENGTH = 128
"""Values in a descriptor."""

_LANES, _ROWS = 16, 6
"""Probe and reference descriptors in a tile, whose sums just fit the registers of AVX2 and of NEON."""

_FAR = 1 << 30
"""More than any squared distance."""


def match_descriptors(probe: np.ndarray, reference: np.ndarray, *, ratio: float = 0.6) -> np.ndarray:
    """Pair each probe descriptor with its nearest reference descriptor, if that is clearly the nearest.

    Parameters
    ----------
    probe : (n, 128) array of uint8
    reference : (m, 128) array of uint8
        With fewer than two there is no second nearest, and so no match.
    ratio : float
        A pair counts if its Euclidean distance is below this share of the distance to the second nearest.

    Returns
    -------
    (matches, 2) array of int
        Rows of the probe, rising, each with its row of the reference. Several may share a row of the reference.

    Examples
    --------
    >>> reference = np.random.default_rng(0).integers(0, 256, (50, 128), dtype=np.uint8)
    >>> match_descriptors(reference[[7, 3]], reference)
    array([[0, 7],
           [1, 3]])
    """
    require_between("ratio", ratio, 0, 1)
    return Matcher.of(probe).match(reference, ratio)


@dataclass(frozen=True, eq=False)
class Matcher:
    """A probe's descriptors, laid out once to be matched against many references."""

    tiles: np.ndarray
    """``(tiles, 64, lanes)`` ``int32``, each of which holds two neighbouring values as ``int16``."""

    energies: np.ndarray
    """``(n,)``: squared lengths."""

    @classmethod
    def of(cls, probe: np.ndarray) -> "Matcher":
        rows, energies = _widened(_as_descriptors(probe), _LANES)
        pairs = rows.view(np.int32).reshape(-1, _LANES, LENGTH // 2)
        return cls(np.ascontiguousarray(pairs.swapaxes(1, 2)), energies[: len(probe)])

    def match(self, reference: np.ndarray, ratio: float) -> np.ndarray:
        """As ``match_descriptors``."""
        return _match(self.tiles, self.energies, _as_descriptors(reference), float(ratio))


def _as_descriptors(descriptors: np.ndarray) -> np.ndarray:
    descriptors = np.ascontiguousarray(descriptors).view()
    if descriptors.shape[1:] != (LENGTH,) or descriptors.dtype != np.uint8:
        raise FeatureError(f"descriptors are (n, {LENGTH}) of uint8, not {descriptors.shape} of {descriptors.dtype}")
    descriptors.flags.writeable = False  # one type for the kernels, whether or not the array lies in bytes
    return descriptors


@intrinsic
def _scan(context: Any, tile: Any, rows: Any, energies: Any, out: Any) -> tuple[Any, Callable[..., None]]:
    """For each lane of a tile, write the least ``|r|² − 2 p·r``, the second least and the row of the least.

    ``rows`` is ``(multiple of 6, 128)`` ``int16``, ``energies`` their ``int32`` squared lengths, and ``out``
    ``(3, lanes)`` ``int32``. numba would widen the products to 64 bits, so this is written as LLVM's portable vectors,
    which become one multiply-and-add of 16-bit pairs wherever the processor has it.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        tile, rows, energies, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        word, index = ir.IntType(32), context.get_value_type(types.intp)
        words, pairs, products = (
            ir.VectorType(word, _LANES),
            *(ir.VectorType(ir.IntType(n), 2 * _LANES) for n in (16, 32)),
        )

        def place(array: Any, kind: ir.Type, position: ir.Value) -> ir.Value:
            return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [position])

        def picked(vector: ir.Value, lanes: Any) -> ir.Value:
            return builder.shuffle_vector(vector, vector, words(list(lanes)))

        def spread(value: ir.Value) -> ir.Value:
            return picked(builder.insert_element(words(None), value, word(0)), [0] * _LANES)

        def least(first: ir.Value, second: ir.Value) -> ir.Value:
            return builder.select(builder.icmp_signed("<", first, second), first, second)

        best, second, nearest = (cgutils.alloca_once_value(builder, words([_FAR] * _LANES)) for _ in range(3))
        with cgutils.for_range_slice(builder, index(0), energies.nitems, index(_ROWS)) as (first, _):
            numbers = [builder.add(first, index(row)) for row in range(_ROWS)]
            sums = [cgutils.alloca_once_value(builder, words(None)) for _ in numbers]
            with cgutils.for_range(builder, index(LENGTH // 2)) as pair:
                probes = builder.sext(builder.load(place(tile, pairs, pair.index), align=2), products)
                for number, total in zip(numbers, sums, strict=True):
                    position = builder.add(builder.mul(number, index(LENGTH // 2)), pair.index)
                    values = builder.bitcast(spread(builder.load(place(rows, word, position), align=2)), pairs)
                    both = builder.mul(probes, builder.sext(values, products))
                    added = builder.add(*(picked(both, range(half, 2 * _LANES, 2)) for half in range(2)))
                    builder.store(builder.add(builder.load(total), added), total)
            for number, total in zip(numbers, sums, strict=True):
                product, so_far = builder.load(total), builder.load(best)
                distance = builder.sub(
                    spread(builder.load(place(energies, word, number))), builder.add(product, product)
                )
                nearer = builder.icmp_signed("<", distance, so_far)
                builder.store(least(builder.load(second), builder.select(nearer, so_far, distance)), second)
                builder.store(least(distance, so_far), best)
                builder.store(
                    builder.select(nearer, spread(builder.trunc(number, word)), builder.load(nearest)), nearest
                )
        for position, result in enumerate((best, second, nearest)):
            builder.store(builder.load(result), place(out, words, index(position)), align=4)

    return types.void(tile, rows, energies, out), generate


@kernel
def _widened(descriptors: np.ndarray, multiple: int) -> tuple[np.ndarray, np.ndarray]:
    """The descriptors as ``int16`` and their squared lengths, padded to a multiple with ones that are far from all."""
    rows = np.zeros(((len(descriptors) + multiple - 1) // multiple * multiple, LENGTH), np.int16)
    energies = np.empty(len(rows), np.int32)
    energies[:] = _FAR
    for row in range(len(descriptors)):
        energy = np.int32(0)
        for column in range(descriptors.shape[1]):
            value = descriptors[row, column]
            rows[row, column] = value
            energy = np.int32(energy + np.int32(value) * np.int32(value))
        energies[row] = energy
    return rows, energies


@kernel
def _match(tiles: np.ndarray, probe_energies: np.ndarray, reference: np.ndarray, ratio: float) -> np.ndarray:
    """``(matches, 2)`` between the descriptors of a ``Matcher`` and ``(m, 128)`` ``uint8``."""
    matches, count = np.empty((len(probe_energies), 2), np.int64), 0
    if len(reference) < 2:
        return matches[:0]
    rows, energies = _widened(reference, _ROWS)
    found = np.empty((3, _LANES), np.int32)
    for tile in range(len(tiles)):
        _scan(tiles[tile], rows, energies, found)
        for probe in range(tile * _LANES, min((tile + 1) * _LANES, len(probe_energies))):
            lane, energy = probe - tile * _LANES, probe_energies[probe]
            if energy + found[0, lane] < ratio * ratio * (energy + found[1, lane]):
                matches[count, 0], matches[count, 1] = probe, found[2, lane]
                count += 1
    return matches[:count]
