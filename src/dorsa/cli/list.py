"""``dorsa list``."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dorsa.cli.options import GalleryPath, Json
from dorsa.cli.output import note, show_json, show_table
from dorsa.wording import counted

if TYPE_CHECKING:
    from dorsa.gallery import StoredSample

_COUNTS = ("left", "right", "unstated", "outdated", "damaged")


def list(
    gallery: GalleryPath,
    subject: Annotated[str | None, typer.Argument(metavar="SUBJECT", help="List this person's samples.")] = None,
    json: Json = False,
) -> None:
    """List the subjects, or one subject's samples.

    Samples are counted by hand. "Outdated" and "damaged" ones cannot match: enrol that hand again, and delete them.

    Examples:
      dorsa list --gallery door
      dorsa list ana --gallery door
    """
    from dorsa.gallery import Gallery

    with Gallery(gallery) as opened:
        samples = opened.samples(subject)
    if subject is None:
        _show_subjects(samples, json)
    elif json:
        for sample in samples:
            show_json(sample)
    else:
        show_table(("sample", "hand", "enrolled", "quality", "capture", "state"), map(_cells, samples))


def _show_subjects(samples: Sequence["StoredSample"], json: bool) -> None:
    rows: dict[str, dict[str, Any]] = {}
    for subject, own in groupby(samples, lambda sample: sample.subject):
        kinds = Counter[str]((sample.hand or "unstated") if sample.state == "ok" else sample.state for sample in own)
        rows[subject] = {"subject": subject, "samples": kinds.total()} | {kind: kinds[kind] for kind in _COUNTS}
    if json:
        for row in rows.values():
            show_json(**row)
    elif rows:
        columns = ["subject", "samples", *(kind for kind in _COUNTS if any(row[kind] for row in rows.values()))]
        show_table(columns, ([row[column] for column in columns] for row in rows.values()))
    note(f"{counted(len(rows), 'subject')}, {counted(len(samples), 'sample')}")


def _cells(sample: "StoredSample") -> Sequence[object]:
    enrolled = sample.enrolled_at and f"{sample.enrolled_at:%Y-%m-%d %H:%M} UTC"
    cells = (sample.id, sample.hand, enrolled, sample.quality, "kept" if sample.has_capture else None, sample.state)
    return ["-" if cell is None else cell for cell in cells]
