"""``dorsa enroll``."""

from typing import Annotated

import typer

from dorsa.cli.options import Force, GalleryPath, HandSide, Json, MethodName, SubjectId
from dorsa.cli.output import show, show_json
from dorsa.wording import counted


def enroll(
    subject: SubjectId,
    images: Annotated[list[str], typer.Argument(metavar="IMAGE", help="Images of one hand.")],
    gallery: GalleryPath,
    hand: HandSide = None,
    replace: Annotated[bool, typer.Option("--replace", help="Remove that hand's earlier samples.")] = False,
    force: Force = False,
    method: MethodName = None,
    json: Json = False,
) -> None:
    """Enrol a hand of one person.

    All the images are stored, or none. A hand that is enrolled under another id is refused, and so is an image
    that does not match the subject's same hand. The gallery is made if there is none.

    Examples:
      dorsa enroll ana left1.png left2.png --hand left --gallery door
      dorsa enroll ana new-camera/*.png --hand left --replace --gallery door
    """
    from dorsa.gallery import EnrollmentError, Gallery

    with Gallery(gallery, create="on_enroll", method=method) as opened:
        try:
            result = opened.enroll(subject, *images, hand=hand, force=force, replace=replace)
        except EnrollmentError as error:
            raise EnrollmentError(f"{error} (--force overrides this)", error.reason) from None
    if json:
        show_json(result)
        return
    changes = [f"{counted(result.added, 'sample')} added"]
    changes += [f"{n} {what}" for n, what in ((result.repeated, "there already"), (result.removed, "removed")) if n]
    show(f"{result.subject}{f', {result.hand} hand' if result.hand else ''}: {', '.join(changes)}")
