"""The enrolled people: decisions about them, and their sealed storage."""

from dorsa.gallery.gallery import Gallery
from dorsa.gallery.results import (
    Candidate,
    Enrollment,
    EnrollmentError,
    Identification,
    Imported,
    Refusal,
    StoredSample,
    UnknownSubjectError,
    Verification,
)

__all__ = [
    "Candidate",
    "Enrollment",
    "EnrollmentError",
    "Gallery",
    "Identification",
    "Imported",
    "Refusal",
    "StoredSample",
    "UnknownSubjectError",
    "Verification",
]
