"""``dorsa verify``."""

from typing import Annotated

import typer

from dorsa.cli.options import DEFAULT_FMR, Fmr, GalleryPath, Json, Picture, SubjectId
from dorsa.cli.output import ExitCode, show, show_json


def verify(
    subject: SubjectId,
    images: Annotated[list[str], typer.Argument(metavar="IMAGE", help="Images of one person, of either hand.")],
    gallery: GalleryPath,
    fmr: Fmr = DEFAULT_FMR,
    picture: Picture = None,
    json: Json = False,
) -> None:
    """Check that a hand is that of a given person.

    Several images give one answer. Exit codes: 0 match, 1 no match, 2 error, 3 unusable capture.

    Examples:
      dorsa verify ana probe.png --gallery door
      dorsa verify ana left.png right.png --fmr 1e-9 --gallery door
      dorsa verify ana probe.png --picture why.png --gallery door
    """
    from dorsa.gallery import Gallery

    with Gallery(gallery) as opened:
        result = opened.verify(subject, *images, fmr=fmr)
        if picture:
            from dorsa.cli.evidence import draw_evidence

            draw_evidence(opened, subject, images, result, picture)
    if json:
        show_json(result)
    else:
        answer = "match" if result else "no match"
        show(f"{answer}: {result.subject} (score {result.score:.1f}, threshold {result.threshold:.1f})")
    raise typer.Exit(ExitCode.DONE if result else ExitCode.NO_MATCH)
