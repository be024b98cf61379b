"""What a gallery answers, and how it refuses."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal, TypeAlias

from dorsa.errors import DorsaError, GalleryError
from dorsa.methods.protocol import LabelledImage

Side: TypeAlias = Literal["left", "right"]


@dataclass(frozen=True)
class Verification:
    """The answer to "is this that subject?". It is true when it is a match."""

    subject: str
    """Who was claimed."""
    match: bool
    score: float
    """−log10 of the false-match rate of the whole attempt, over all probes and samples."""
    threshold: float

    def __bool__(self) -> bool:
        return self.match


@dataclass(frozen=True)
class Candidate:
    """A subject that a search came near. Being a candidate is no match."""

    subject: str
    score: float


@dataclass(frozen=True)
class Identification:
    """The answer to "who is this?". It is true when it names somebody."""

    subject: str | None
    """``None``: unknown, or ambiguous."""
    match: bool
    score: float
    """That of the first candidate; 0 in an empty gallery."""
    threshold: float
    ambiguous: bool
    """Nobody is named although somebody reached the threshold, because the evidence points to two subjects."""
    candidates: tuple[Candidate, ...]
    """The likeliest first."""

    def __bool__(self) -> bool:
        return self.match


@dataclass(frozen=True)
class Enrollment:
    """What one enrolment changed, in numbers of samples."""

    subject: str
    hand: Side | None
    added: int
    repeated: int
    """They were in the gallery already, or given twice."""
    removed: int


@dataclass(frozen=True)
class Imported:
    """What became of one image of a data set."""

    sample: LabelledImage
    outcome: Literal["added", "repeated", "skipped"]
    error: DorsaError | None = None
    """Why it was skipped."""


@dataclass(frozen=True)
class StoredSample:
    """One enrolled sample, without its biometric data. Of a damaged one only the id and the subject are known."""

    id: int
    """Never used again, even after a deletion."""
    subject: str
    state: Literal["ok", "outdated", "damaged"]
    """Only "ok" can match. "outdated": an older method made its template, and it could not be derived again."""
    hand: Side | None = None
    enrolled_at: datetime | None = None
    quality: int | None = None
    """0 to 100; ``None`` if it came as a bare template."""
    has_capture: bool = False
    """Whether its template can be derived again when the method changes."""


class UnknownSubjectError(GalleryError):
    """Nobody is enrolled under that id."""


class Refusal(StrEnum):
    """Why a sample is not enrolled."""

    OTHER_SUBJECT = "other_subject"
    """The hand is enrolled under another id."""
    OTHER_HAND = "other_hand"
    """It is the subject's other hand, so the label is wrong."""
    MISMATCH = "mismatch"
    """It does not match the other samples of that hand."""


class EnrollmentError(GalleryError):
    """A sample looks wrongly labelled. ``force`` overrides this.

    Attributes:
        reason: A fixed code for programs; it compares equal to its string, such as ``"mismatch"``.
    """

    def __init__(self, message: str, reason: Refusal) -> None:
        super().__init__(message, reason)
        self.reason = reason

    def __str__(self) -> str:
        return self.args[0]
