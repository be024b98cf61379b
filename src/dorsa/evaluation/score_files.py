"""Score files in bob.bio's CSV form, and the split as CSV."""

import math
import re
from array import array
from pathlib import Path
from typing import TextIO

import numpy as np

from dorsa.datasets.dataset import SIDES
from dorsa.datasets.spreadsheet import read_rows
from dorsa.errors import DatasetError
from dorsa.evaluation.comparisons import FAILED, Comparisons
from dorsa.evaluation.labels import SIDE_NUMBERS, Hands, Labels, numbered, places_in_runs
from dorsa.evaluation.protocols import Protocol
from dorsa.evaluation.workbench import MAX_SCORES

_HEADER = ("probe_template_id", "probe_subject_id", "bio_ref_subject_id", "score")
_SIDED_NAME = re.compile(r"(.+?)(?:[-_/ ]|(?<=\d))(left|right|l|r)", re.IGNORECASE)
_FORMULA_SIGNS = tuple("=+-@\t\r\n'")


def write_scores(path: Path, comparisons: Comparisons) -> None:
    """A row for each comparison. The subject is the hand, and ``nan`` is a failure to acquire."""
    hands = [_cell(name) for name in comparisons.hands.names]
    references = np.array(hands, object)[comparisons.reference_hands]
    with _opened(path) as file:
        file.write(",".join(_HEADER) + "\n")
        for name, hand, scores in zip(
            comparisons.probe_names, comparisons.probe_hands, comparisons.scores, strict=True
        ):
            due, probe = ~np.isnan(scores), f"{_cell(name)},{hands[hand]}"
            values = np.where(scores == FAILED, np.nan, scores)[due].tolist()
            file.writelines(
                f"{probe},{name},{score:.9g}\n" for name, score in zip(references[due], values, strict=True)
            )


def read_scores(path: Path) -> Comparisons:
    """Another matcher's scores, higher for more alike. A subject such as "001_left" or "001L" is one hand of "001".

    Raises:
        DatasetError: The file is no such table; the message names the line.
    """
    probes: dict[str, tuple[int, int]] = {}
    hands: dict[str, int] = {}
    rows, references, scores = array("i"), array("i"), array("d")
    columns = {name: (name.replace("_", ""),) for name in _HEADER}
    for line, (probe, hand, reference, text) in read_rows(path, columns, required=_HEADER):
        if not (probe and hand and reference):
            raise DatasetError(f"{path}, line {line}: an id is empty")
        own = hands.setdefault(hand, len(hands))
        row, earlier = probes.setdefault(probe, (len(probes), own))
        if earlier != own:
            raise DatasetError(f"{path}, line {line}: the probe {probe!r} has two subjects")
        rows.append(row)
        references.append(hands.setdefault(reference, len(hands)))
        scores.append(_score(text, path, line))
    if not scores:
        raise DatasetError(f"{path} holds no scores")
    matrix, reference_hands = _as_matrix(path, np.array(rows), np.array(references), np.array(scores))
    probe_hands = np.array([hand for _, hand in probes.values()])
    return Comparisons(matrix, np.array([*probes], object), probe_hands, reference_hands, _hands_named(tuple(hands)))


def write_split(path: Path, labels: Labels, protocol: Protocol) -> None:
    """A row for each image in each split, with its role."""
    cells = [
        ",".join(_cell(text or "") for text in (name, sample.subject, sample.hand, sample.session))
        for name, sample in zip(labels.names, labels.dataset.samples, strict=True)
    ]
    with _opened(path) as file:
        file.write("path,subject,hand,session,role,split\n")
        for number, split in enumerate(protocol.repeats or [protocol.split], 1):
            roles = np.full(len(cells), "unused", object)
            roles[split.training], roles[split.references], roles[split.probes] = "training", "reference", "probe"
            roles[np.intersect1d(split.references, split.probes)] = "both"
            file.writelines(f"{sample},{role},{number}\n" for sample, role in zip(cells, roles, strict=True))


def _score(text: str, path: Path, line: int) -> float:
    try:
        score = float(text)
    except ValueError:
        score = math.inf
    if score == math.inf:
        raise DatasetError(f"{path}, line {line}: the score is {text!r}; write a number such as 0.75, or nan")
    return FAILED if math.isnan(score) else score


def _as_matrix(path: Path, rows: np.ndarray, hands: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scores, and each column's hand. A hand has as many columns as any one probe has scores against it."""
    pairs = rows.astype(np.int64) * (hands.max() + 1) + hands
    order = np.argsort(pairs, kind="stable")
    repeats, widths = places_in_runs(pairs[order]), np.zeros(hands.max() + 1, int)
    np.maximum.at(widths, hands[order], repeats + 1)
    if (rows.max() + 1) * widths.sum() > MAX_SCORES:
        raise DatasetError(f"{path} has more probes times references than the limit of {MAX_SCORES:,}")
    matrix = np.full((rows.max() + 1, widths.sum()), np.nan)
    matrix[rows[order], (np.cumsum(widths) - widths)[hands[order]] + repeats] = scores[order]
    return matrix, np.repeat(np.arange(len(widths)), widths)


def _hands_named(names: tuple[str, ...]) -> Hands:
    parts = [_SIDED_NAME.fullmatch(name) for name in names]
    people = numbered(part[1] if part else name for part, name in zip(parts, names, strict=True))
    return Hands(names, people, np.array([SIDE_NUMBERS[SIDES[part[2].lower()] if part else None] for part in parts]))


def _opened(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    text = "'" + text if text.startswith(_FORMULA_SIGNS) else text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
