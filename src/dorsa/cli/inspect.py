"""``dorsa inspect``."""

from typing import Annotated

import typer

from dorsa.cli.options import Json, MethodName, Picture
from dorsa.cli.output import show, show_json


def inspect(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="An image of a hand.")],
    picture: Picture = None,
    method: MethodName = None,
    json: Json = False,
) -> None:
    """Show what is found in an image, and whether it is good enough to use.

    It helps in setting up a camera: the picture is drawn for an unusable capture too.
    Exit codes: 0 usable, 2 error, 3 unusable capture.

    Examples:
      dorsa inspect hand.png
      dorsa inspect hand.png --picture found.png
    """
    from dorsa.methods import DEFAULT_METHOD
    from dorsa.pictures import inspect_image, inspection_picture, save_picture

    found = inspect_image(image, method or DEFAULT_METHOD)
    if picture:
        save_picture(inspection_picture(found, image), picture)
    facts = found.facts()
    if json:
        show_json(facts, image=image)
        return
    x, y, width, height = facts.box
    verdict = "good enough to enrol" if facts.enrollable else f"good enough to verify, not to enrol. {facts.advice}"
    keypoints = "" if facts.keypoints is None else f", {facts.keypoints:,} keypoints"
    show(f"image     {image}, {facts.width}×{facts.height} pixels")
    show(f"hand      {width}×{height} pixels at ({x}, {y}), radius {facts.radius}")
    show(f"quality   {facts.quality} of 100: {verdict}")
    show(f"template  {facts.method}, {facts.template_bytes:,} bytes{keypoints}")
