"""Enrol a whole data set, hand by hand, while the next images are being read on every core."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from dorsa.errors import DorsaError
from dorsa.gallery.admission import Claim, Offer
from dorsa.gallery.enrolling import MAX_IMAGES, Outcome, offer_of
from dorsa.gallery.labels import side_of, subject_id
from dorsa.gallery.results import Imported
from dorsa.machine import in_parallel
from dorsa.methods import Method
from dorsa.methods.protocol import LabelledImage


def imported(
    samples: Iterable[LabelledImage],
    method: Method,
    admit: Callable[[list[Offer], Claim], list[Outcome]],
    *,
    force: bool,
) -> Iterator[Imported]:
    """What becomes of each sample. ``admit`` judges and commits the offers of one hand."""

    def prepared(sample: LabelledImage) -> Offer | DorsaError:
        try:
            _claim(sample)
            return offer_of(sample.path, method, force=force)
        except DorsaError as error:
            error.__context__ = None
            return error.with_traceback(None)  # the frames of either would keep the image in memory

    batches = _by_hand(samples)
    ready = in_parallel(prepared, chain.from_iterable(batches))
    for batch in batches:
        found = [next(ready) for _ in batch]
        offers = [offer for offer in found if isinstance(offer, Offer)]
        outcomes = iter(admit(offers, _claim(batch[0])) if offers else ())
        for sample, offer in zip(batch, found, strict=True):
            fate = next(outcomes) if isinstance(offer, Offer) else offer
            yield Imported(sample, fate) if isinstance(fate, str) else Imported(sample, "skipped", fate)


def _claim(sample: LabelledImage) -> Claim:
    try:
        return Claim(subject_id(sample.subject), side_of(sample.hand), bulk=True)
    except DorsaError as error:
        raise type(error)(f"cannot enrol {sample.path}: {error}") from None


def _by_hand(samples: Iterable[LabelledImage]) -> list[list[LabelledImage]]:
    """The hands with the most images first: a stray image, alone under a wrong label, must not claim a hand."""
    hands = defaultdict(list)
    for sample in samples:
        hands[sample.subject, sample.hand].append(sample)
    largest = sorted(hands.values(), key=len, reverse=True)
    return [hand[start : start + MAX_IMAGES] for hand in largest for start in range(0, len(hand), MAX_IMAGES)]
