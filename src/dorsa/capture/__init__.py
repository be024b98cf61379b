"""From an image to a capture: read it, find the hand, judge its quality."""

from dorsa.capture.crop import Capture
from dorsa.capture.reading import ImageSource, read_image
from dorsa.capture.stages import CaptureOptions, capture_hand, require_enrollable

__all__ = ["Capture", "CaptureOptions", "ImageSource", "capture_hand", "read_image", "require_enrollable"]
