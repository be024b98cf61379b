"""What was found in one image, and why two hands match."""

import numpy as np
from PIL import Image

from dorsa.errors import CaptureError
from dorsa.matching import Comparison
from dorsa.methods import Explains, ExplainsSources
from dorsa.pictures.hands import captured, comparison_sheet, hand_panel, vein_map
from dorsa.pictures.inspection import Inspection
from dorsa.pictures.sheet import AMBER, BLUE, RED, TEAL, Sheet
from dorsa.pictures.sources import source_matches_picture, sources_picture
from dorsa.template import Template

_MOST_LINKS = 28
"""Matches that get a line. More would hide the hands; the dots' colours pair up the rest."""


def inspection_picture(found: Inspection, title: str) -> Image.Image:
    """The frame with the skin outlined, the hand's veins and, if the method can show them, its keypoints.

    An unusable capture is drawn as far as it was found, under the reason.
    """
    capture, outcome, keypoints = found.capture, found.outcome, None
    if isinstance(outcome, CaptureError):
        subtitle, accent = str(CaptureError(outcome.reason)), RED
    elif isinstance(outcome.method, ExplainsSources):
        return sources_picture(outcome.method, captured(outcome), title)
    else:
        subtitle, accent = f"quality {captured(outcome).quality} of 100", TEAL
        if isinstance(outcome.method, Explains):
            keypoints = outcome.method.keypoints(captured(outcome))
    if capture is None:
        sheet = Sheet(1, title=title, subtitle=subtitle, accent=accent, side=720)
        sheet.panel(0, found.frame, "the frame")
        return sheet.picture()
    sheet = Sheet(2 if keypoints is None else 3, title=title, subtitle=subtitle, accent=accent)
    sheet.panel(0, found.frame, "the skin found").outline(capture.skin, TEAL, capture.origin, capture.step)
    hand_panel(sheet, 1, capture, "its veins").tint(0.9 * vein_map(capture), BLUE)
    if keypoints is not None:
        hand_panel(sheet, 2, capture, f"{len(keypoints):,} keypoints").dots(keypoints, AMBER)
    return sheet.picture()


def match_picture(
    probe: Template, reference: Template, result: Comparison, names: tuple[str, str] = ("probe", "reference")
) -> Image.Image:
    """Two hands side by side under the decision, with the matches if the method can show them."""
    method, hands = probe.method, (captured(probe), captured(reference))
    if isinstance(method, ExplainsSources):
        return source_matches_picture(method, *hands, result, names)
    matches = method.matches(*hands) if isinstance(method, Explains) else None
    sheet = comparison_sheet(result, "" if matches is None else f"{len(matches[0]):,} matched points")
    panels = [hand_panel(sheet, cell, hand, names[cell]) for cell, hand in enumerate(hands)]
    for panel, capture in zip(panels, hands, strict=True):
        panel.tint(0.55 * vein_map(capture), BLUE)
    if matches is not None and len(matches[0]):
        ours, theirs = (points[np.argsort(matches[0][:, 1])] for points in matches)
        colours = _spectrum(len(ours))
        linked = np.unique(np.linspace(0, len(ours) - 1, _MOST_LINKS).astype(int))
        panels[0].links(ours[linked], panels[1], theirs[linked], colours[linked])
        panels[0].dots(ours, colours)
        panels[1].dots(theirs, colours)
    return sheet.picture()


def _spectrum(count: int) -> np.ndarray:
    """``(count, 3)`` colours that run evenly from teal through amber to red."""
    shares = np.linspace(0, 2, count)
    return np.column_stack([np.interp(shares, range(3), channel) for channel in zip(TEAL, AMBER, RED, strict=True)])
