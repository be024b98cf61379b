"""Label images by a pattern over their paths, such as ``{session}/{subject}_{hand}{shot}.png``."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from dorsa.datasets.dataset import LABEL_NAMES, SIDES, Sample
from dorsa.errors import DatasetError

MAX_WILDCARDS = 8
"""Matching backtracks, so its time grows steeply with the parts of a pattern that fit any text."""

_LABEL_OF = {name: label for label, names in LABEL_NAMES.items() for name in names}
_COUNTERS = ("shot", "sample", "n")


def label_by_pattern(root: Path, names: Sequence[PurePosixPath], pattern: str) -> list[Sample]:
    """A sample for each name whose end fits the pattern, with or without its suffix, in any letter case.

    Raises:
        DatasetError: The pattern is malformed, or can read one name in two ways.
    """
    shortest, longest = _compiled(pattern, "?"), _compiled(pattern, "")
    samples = []
    for name in names:
        whole = unicodedata.normalize("NFC", str(name))
        text = next((text for text in (whole.removesuffix(name.suffix), whole) if shortest.search(text)), "")
        if not (one := shortest.search(text)) or not (other := longest.search(text)):
            continue
        labels = one.groupdict()
        for label, value in other.groupdict().items():
            if value != labels[label]:
                raise DatasetError(
                    f"by the pattern {pattern}, the {label} of {name} could be {labels[label]!r} or {value!r}: "
                    "spell out each part of the name, with {shot} for a number"
                )
        hand = labels.get("hand")
        if hand and hand.lower() not in SIDES:
            raise DatasetError(f"the pattern gives {name} the hand {hand!r}, which is neither left nor right")
        if (labels["subject"] or "").strip():
            side = SIDES[hand.lower()] if hand else None
            samples.append(Sample(root / name, labels["subject"], side, labels.get("session")))
    return samples


def _compiled(pattern: str, lazy: str) -> re.Pattern[str]:
    """One with named groups is a regular expression already."""
    pattern = unicodedata.normalize("NFC", pattern)
    try:
        compiled = re.compile(pattern if "(?P<" in pattern else _expression(pattern, lazy), re.IGNORECASE)
    except re.error as error:
        raise DatasetError(f"the pattern {pattern} is malformed: {error}") from None
    if "subject" not in compiled.groupindex:
        raise DatasetError(f"the pattern {pattern} must say where the subject is, as in {{subject}}_{{shot}}.png")
    if unknown := set(compiled.groupindex) - {*LABEL_NAMES, *_COUNTERS}:
        raise DatasetError(f"the pattern has a group {min(unknown)!r}; groups are subject, hand, session and shot")
    return compiled


def _expression(pattern: str, lazy: str) -> str:
    parts = re.split(r"(\{[^{}]*\}|\*+)", pattern.replace("\\", "/").removeprefix("./"))
    if len(parts) // 2 > MAX_WILDCARDS:
        raise DatasetError(f"the pattern has more than the limit of {MAX_WILDCARDS} fields and stars")
    expression = "(?:^|(?<=/))"
    for index, part in enumerate(parts):
        field = part.strip("{} ").replace("_", "").lower()
        label = _LABEL_OF.get(field)
        if index % 2 == 0:
            expression += re.escape(part)
        elif part.startswith("*"):
            expression += f"[^/]*{lazy}"
        elif field in _COUNTERS:
            expression += r"\d+"
        elif label is None:
            raise DatasetError(
                f"the pattern has a field {part}; fields are {{subject}}, {{hand}}, {{session}}, {{shot}}"
            )
        elif f"(?P<{label}>" in expression:
            expression += f"(?P={label})"
        else:
            expression += "(?P<hand>left|right|l|r)" if label == "hand" else f"(?P<{label}>[^/]+{lazy})"
    return expression + r"\Z"
