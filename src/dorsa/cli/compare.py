"""``dorsa compare``."""

from typing import Annotated

import typer

from dorsa.cli.options import DEFAULT_FMR, Fmr, Json, MethodName, Picture
from dorsa.cli.output import ExitCode, show, show_json


def compare(
    probe: Annotated[str, typer.Argument(metavar="A", help="An image of a hand.")],
    reference: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    picture: Picture = None,
    method: MethodName = None,
    fmr: Fmr = DEFAULT_FMR,
    json: Json = False,
) -> None:
    """Say whether two images show the same hand. No gallery is needed.

    A score of 6 means that one comparison of strangers in a million scores as high.
    Exit codes: 0 match, 1 no match, 2 error, 3 unusable capture.

    Examples:
      dorsa compare today.png enrolled.png
      dorsa compare today.png enrolled.png --picture why.png
    """
    from dorsa import matching
    from dorsa.methods import DEFAULT_METHOD

    first, second = (matching.extract(image, method or DEFAULT_METHOD) for image in (probe, reference))
    result = matching.compare(first, second, fmr=fmr)
    if picture:
        from dorsa.pictures import match_picture, save_picture

        save_picture(match_picture(first, second, result, (probe, reference)), picture)
    if json:
        show_json(result, probe=probe, reference=reference)
    else:
        show(f"{'match' if result else 'no match'} (score {result.score:.1f}, threshold {result.threshold:.1f})")
    raise typer.Exit(ExitCode.DONE if result else ExitCode.NO_MATCH)
