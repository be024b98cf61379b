"""``dorsa delete``."""

from typing import Annotated

import typer

from dorsa.cli.options import GalleryPath, HandSide, Json, SubjectId
from dorsa.cli.output import show, show_json
from dorsa.wording import counted


def delete(
    subject: SubjectId,
    gallery: GalleryPath,
    hand: HandSide = None,
    sample: Annotated[
        list[int] | None,
        typer.Option(
            "--sample", metavar="ID", help="Only this sample, as 'dorsa list SUBJECT' numbers it; repeatable."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Erase a subject, one hand or single samples.

    This cannot be undone. A subject goes with their last sample, and nothing of them stays in the gallery's file.

    Examples:
      dorsa delete ana --gallery door
      dorsa delete ana --hand left --gallery door
      dorsa delete ana --sample 7 --sample 8 --gallery door
    """
    from dorsa.gallery import Gallery

    with Gallery(gallery) as opened:
        deleted = opened.delete(subject, hand=hand, samples=sample)
    if json:
        show_json(subject=subject, deleted=deleted)
    else:
        show(f"{subject}: {counted(deleted, 'sample')} erased")
