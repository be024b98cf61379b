"""Label a folder's images with no pattern given, or refuse to.

A wrong guess can merge several people into one subject, and then each opens the others' door. So a
folder is taken for a subject only where nothing suggests that it is something else.
"""

import filecmp
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from dorsa.datasets.dataset import SIDES, Sample, Side
from dorsa.datasets.patterns import label_by_pattern
from dorsa.errors import DatasetError

_PUBLISHED_NAMES = r"(?:^|/)person_(?P<subject>\d+)_db(?P<session>\d+)_(?P<hand>[LR])\d[^/]*$"
"""The names in Wilches-Bernal et al., A Database of Dorsal Hand Vein Images."""

_MOST_IMAGES, _MOST_IMAGES_AMONG_FEW, _FEW_FOLDERS = 100, 30, 3
"""More images than this in one folder are likelier a crowd's than one hand's; the more so if the folders are few."""

_MOST_WORDS = 4
"""More files than this that are each named by a word are likelier named for people."""

_SESSION = re.compile(
    r"(?:.*[\W_])?(?:session|sess|ses|visit|day|week|round|db)[\W_]*(?:\d+|[a-z](?<=[\W_].)|one|two|three)"
    r"|(?:\d+(?:st|nd|rd|th)|first|second|third)[\W_]*(?:session|visit|day)"
    r"|\d{4}[-_.]\d\d(?:[-_.]\d\d)?|\d\d[-_.]\d\d[-_.]\d{4}",
    re.IGNORECASE,
)
_GROUP = re.compile(
    r"(?:train(?:ing)?|test(?:ing)?|validation|gallery|probe|reference|enroll?(?:ment|ed)?|genuine|impostor"
    r"|image|img|photo|picture|capture|data(?:set|base)?|raw|roi|original|processed|batch|set|part|group|site|fold"
    r"|cam(?:era)?|sensor|male|female|men|women|morning|evening|(?:mon|tues|wednes|thurs|fri|satur|sun)day)s?[\W_]*\d*",
    re.IGNORECASE,
)
_PERSON_IN_NAME = re.compile(r"(?<![a-z])(?:p|person|subj(?:ect)?|user|id)[-_ ]?(\d{1,5})(?![\da-z])", re.IGNORECASE)
_SESSION_IN_NAME = re.compile(r"(?<![a-z])(?:session|visit)[-_ ]?(\d+)", re.IGNORECASE)
_SIDE_IN_NAME = re.compile(r"(?<![a-z])(left|right|l|r)(?:[-_ ]?hands?)?(?![a-z])", re.IGNORECASE)
_COUNTED_NAME = re.compile(r"(\D+|.+[\W_])(\d{1,4})\)?")
_WORD = re.compile(r"(?!first|second|third|enrol|probe|ref|test|fist|open|(?:one|two|three|near|far)$)\D{3,}")
"""One that could be a person's name, and is no usual word for a shot."""

_TIME_IN_NAME = re.compile(r"(?:19|20)\d\d\W?[01]\d\W?[0-3]\d")


def label_by_layout(root: Path, names: Sequence[PurePosixPath]) -> tuple[list[Sample], str]:
    """The samples, and the layout in words.

    Raises:
        DatasetError: It is unclear whose each image is.
    """
    published = label_by_pattern(root, names, _PUBLISHED_NAMES)
    if 2 * len(published) > len(names):
        return _by_published_names(root, published)
    in_folders = [name for name in names if len(name.parts) > 1]
    if 2 * len(in_folders) <= len(names):
        loose = next(name for name in names if len(name.parts) == 1)
        raise _unclear(root, f"{loose} lies in no subject's folder", "{subject}_{hand}_{shot}" + loose.suffix)
    folders = defaultdict(list)
    for name in in_folders:
        folders[name.parent].append(name)
    samples = [sample for folder, files in folders.items() for sample in _subject_folder(root, folder, files)]
    most = _MOST_IMAGES if len(folders) > _FEW_FOLDERS else _MOST_IMAGES_AMONG_FEW
    owners = Counter(word for _, word in {(name.parts[0], _bare(name.stem)) for name in in_folders})
    for folder, files in folders.items():
        if doubt := f"it has {len(files):,} images" if len(files) > most else _sign_of_a_crowd(files, owners):
            doubt = f"the folder {folder} may hold several people ({doubt})"
            raise _unclear(root, doubt, "{subject}_{shot}", "{subject}" + "/*" * len(folder.parts))
    return samples, "a folder for each subject"


def _by_published_names(root: Path, samples: list[Sample]) -> tuple[list[Sample], str]:
    """Where each person has been given a folder of their own, its name is the subject."""
    tops = [sample.path.relative_to(root).parts[0] for sample in samples]
    owners = set(zip(tops, (sample.subject for sample in samples), strict=True))
    one_each = len(owners) == len(set(tops)) == len({sample.subject for sample in samples})
    if one_each and all((root / top).is_dir() and _may_be_subject(top) for top in set(tops)):
        return [replace(s, subject=top) for s, top in zip(samples, tops, strict=True)], "a folder for each subject"
    first_of: dict[str, Path] = {}
    for sample in samples:
        first = first_of.setdefault(sample.path.name, sample.path)
        if first != sample.path and not filecmp.cmp(first, sample.path, shallow=False):
            doubt = f"{first} and {sample.path} differ, so two collections may use the same numbers"
            raise _unclear(root, doubt, "person_{subject}_db{session}_{hand}{shot}")
    return samples, "names such as person_001_db1_L1"


def _subject_folder(root: Path, folder: PurePosixPath, files: list[PurePosixPath]) -> list[Sample]:
    """The samples in one folder: a subject's own, or one for a hand or session inside it."""
    subject, *inner = folder.parts
    if not _may_be_subject(subject):
        first = "{hand}" if _side_of(subject) else "{session}"
        example = first + ("/{subject}/*" if inner else "/{subject}_{shot}" + files[0].suffix)
        raise _unclear(root, f"the folder {subject} does not look like one person", example)
    hand = session = None
    for part in inner:
        if hand is None and _side_of(part):
            hand = _side_of(part)
        elif session is None and _SESSION.fullmatch(part):
            session = part
        else:
            doubt = f"in {folder}, either folder could be the person"
            raise _unclear(root, doubt, "{session}/{subject}/*", "{subject}/{session}/*")
    sides = [{SIDES[word.lower()] for word in _SIDE_IN_NAME.findall(file.stem)} for file in files]
    sided = hand is None and 2 * sum(len(side) == 1 for side in sides) > len(files)
    return [
        Sample(
            root / file, subject, side.pop() if sided and len(side) == 1 else hand, session or _session_in(file.stem)
        )
        for file, side in zip(files, sides, strict=True)
    ]


def _sign_of_a_crowd(files: list[PurePosixPath], owners: Counter[str]) -> str | None:
    """Two names that seem to be two people's. ``owners`` counts the top folders that have each bare name."""
    stems = [file.stem for file in files]
    words = sorted(filter(_WORD.fullmatch, set(map(_bare, stems))))
    if len(words) > _MOST_WORDS or len(words := [word for word in words if owners[word] > 1]) > 1:
        return " and ".join(words[:2])
    people = {int(found[1]): stem for stem in stems if (found := _PERSON_IN_NAME.search(stem))}
    if len(people) > 1:
        return " and ".join(list(people.values())[:2])
    # Shots are counted afresh for each person, so ana_1 beside bob_1 is a sign; left_1 beside right_1 is none.
    series = {}
    for stem in stems:
        if not _TIME_IN_NAME.search(stem) and (found := _COUNTED_NAME.fullmatch(_bare(stem))):
            series[found[1].strip("-_ "), int(found[2])] = stem
    for shot, count in Counter(shot for _, shot in series).most_common(1):
        if count > 1:
            return " and ".join([stem for (_, number), stem in series.items() if number == shot][:2])
    return None


def _bare(stem: str) -> str:
    """A file's name without its hand and session."""
    return _SESSION_IN_NAME.sub("_", _SIDE_IN_NAME.sub("_", stem)).strip("-_ ").casefold()


def _may_be_subject(folder: str) -> bool:
    return bool(folder.strip()) and not (_side_of(folder) or _SESSION.fullmatch(folder) or _GROUP.fullmatch(folder))


def _side_of(folder: str) -> Side | None:
    found = _SIDE_IN_NAME.fullmatch(folder.strip())
    return SIDES[found[1].lower()] if found else None


def _session_in(stem: str) -> str | None:
    found = _SESSION_IN_NAME.search(stem)
    return found[1] if found else None


def _unclear(root: Path, doubt: str, *examples: str) -> DatasetError:
    patterns = " or ".join(f"--pattern '{example}'" for example in examples)
    return DatasetError(f"cannot tell whose images are in {root}: {doubt}. Give a pattern, such as {patterns}")
