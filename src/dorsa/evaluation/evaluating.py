"""``evaluate``: from a data set to a report."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from dorsa.capture import CaptureOptions
from dorsa.datasets import Dataset, read_dataset
from dorsa.datasets.dataset import counted, in_natural_order
from dorsa.errors import DatasetError, DorsaError, MethodError
from dorsa.evaluation.audit import Finding, audit
from dorsa.evaluation.comparisons import HandChoice
from dorsa.evaluation.entrants import distinct_name, load_entrants, require_unseen
from dorsa.evaluation.experiment import Result, run
from dorsa.evaluation.labels import Labels
from dorsa.evaluation.metrics import Metrics
from dorsa.evaluation.papers import PAPERS
from dorsa.evaluation.protocols import Protocol, ProtocolName, most_honest, plan
from dorsa.evaluation.report.content import Section, Table, file_stem
from dorsa.evaluation.report.mistakes import mistakes_section
from dorsa.evaluation.report.sections import accuracy_sections, data_section
from dorsa.evaluation.score_files import read_scores, write_scores, write_split
from dorsa.evaluation.storage import Cache
from dorsa.evaluation.workbench import Failure, Progress, Workbench, without_progress
from dorsa.methods import DEFAULT_METHOD, Learns, Method, MethodSource

MAX_REPEATS = 1000


@dataclass(frozen=True)
class Evaluation:
    """What ``evaluate`` measured."""

    dataset: str | None
    """Such as "69 subjects, 138 hands, 2 sessions, 894 images"; ``None`` with score files alone."""

    protocol: str | None
    description: str
    """The protocol in words."""

    methods: Mapping[str, Metrics]
    tables: Mapping[str, Table]
    """Every table of the report, by name."""

    notes: tuple[str, ...]
    """What a reader must know before quoting the figures."""

    findings: tuple[Finding, ...]
    failures: tuple[Failure, ...]
    report: Path | None


def evaluate(
    dataset: Dataset | str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    method: MethodSource | Sequence[MethodSource] = (),
    options: Mapping[str, object] | None = None,
    scores: Mapping[str, str | os.PathLike[str]] | None = None,
    paper: str | None = None,
    protocol: ProtocolName | None = None,
    enroll: int | None = None,
    sweep: bool = False,
    sessions: tuple[str, str] | None = None,
    hands: HandChoice = "both",
    repeats: int = 100,
    find_hand: bool = True,
    quality_gate: bool = True,
    pattern: str | None = None,
    pictures: bool = True,
    seed: int = 0,
    progress: Progress = without_progress,
) -> Evaluation:
    """Measure methods on labelled images, and write a report.

    Args:
        dataset: A folder or manifest, read with ``pattern``, or what ``read_dataset`` gave.
        out: The folder for the report and the cache, both of which hold biometric data. Without it, nothing is written.
        method: One or several names, model files or loaded methods.
        options: Methods' options by name. Each goes to the methods that have it; "multisource:ratio" to that one.
        scores: Score files of other matchers, by the name to show.
        paper: "huang2015" or "chiheb2011": that paper's methods, protocols and tables.
        protocol: By default, the most honest that the data allows.
        enroll: Samples enrolled a hand: by default 1, and 2 in repeated splits. ``sweep`` adds every other number.
        sessions: The session to enrol and the one to probe with.
        hands: One side, "both" as separate identities, or both "fused".
        repeats: The number of splits, in the protocol "splits".
        find_hand: Off, the whole frame is used. With this or ``quality_gate`` off, no false-match rate is promised.
        pictures: Whether the report shows the hands of the worst errors.
        seed: For the splits and the intervals.

    Raises:
        DatasetError: The data cannot be understood, or is too small for the protocol. A bad image raises nothing.
        MethodError: A method or an option is unknown.

    Example:
        >>> evaluate("images", out="report").methods["consensus"].eer.value  # doctest: +SKIP
    """
    asked = {"paper": paper, "protocol": protocol, "enroll": enroll, "sweep": sweep, "sessions": sessions}
    asked |= {"hands": hands, "repeats": repeats, "find_hand": find_hand, "quality_gate": quality_gate}
    sources = [*method] if isinstance(method, Sequence) and not isinstance(method, str) else [method]
    _check(asked | {"method": sources, "options": options, "seed": seed}, dataset is not None, bool(scores))
    if paper:
        sources, options, protocol = (
            [*PAPERS[paper].methods],
            {**PAPERS[paper].options, **(options or {})},
            PAPERS[paper].protocol,
        )
    methods = load_entrants(sources or [DEFAULT_METHOD], options or {})
    external = {name: Result.of(name, read_scores(Path(file)), hands, seed) for name, file in (scores or {}).items()}
    folder = None if out is None else Path(out)

    study = _Study()
    if dataset is not None:
        labels = _labels(dataset if isinstance(dataset, Dataset) else read_dataset(dataset, pattern=pattern), hands)
        name = _protocol_for(labels, methods, protocol, sessions)
        planned = plan(labels, name, enroll=enroll, sweep=sweep, sessions=sessions, repeats=repeats, seed=seed)
        if hands == "fused" and name == "all-pairs":
            raise DatasetError("fusing hands needs enrolled samples: choose another protocol than all-pairs")
        for entrant in methods.items():
            require_unseen(*entrant, labels.dataset)
        bench = Workbench(labels, CaptureOptions(find_hand, quality_gate), _cache_in(folder), progress)
        study = _study(bench, methods, planned, paper, hands, seed)
    results = {result.name: result for result in study.results}
    for result in external.values():
        shown = distinct_name(result.name, results)
        results[shown] = replace(result, name=shown)

    sections = [*study.sections, *accuracy_sections([*results.values()])]
    if study.bench:
        sections += [mistakes_section(study.bench, study.results)] if pictures and folder else []
        sections += [data_section(study.findings, study.failures)]
    evaluation = Evaluation(
        dataset=study.bench.labels.dataset.summary() if study.bench else None,
        protocol=study.protocol.name if study.protocol else None,
        description=study.protocol.description if study.protocol else "The protocol is that of the score files.",
        methods={name: result.metrics for name, result in results.items()},
        tables={table.name: table for section in sections for table in section.tables},
        notes=tuple(_notes(study, [*results.values()])),
        findings=study.findings,
        failures=study.failures,
        report=folder and folder / "report.html",
    )
    if folder:
        record = {"version": version("dorsa"), "seed": seed, "options": asked | {"pattern": pattern}}
        _write(folder, evaluation, study, results, sections, record, progress)
    return evaluation


@dataclass(frozen=True)
class _Study:
    """The part of an evaluation that comes from images, and is empty with score files alone."""

    bench: Workbench | None = None
    protocol: Protocol | None = None
    results: Sequence[Result] = ()
    sections: Sequence[Section] = ()
    findings: tuple[Finding, ...] = ()
    failures: tuple[Failure, ...] = ()


def _study(
    bench: Workbench, methods: dict[str, Method], protocol: Protocol, paper: str | None, hands: HandChoice, seed: int
) -> _Study:
    results: list[Result] = []
    sections: list[Section] = []
    if paper:
        results, sections = PAPERS[paper].reproduce(bench, methods, protocol, seed)
    else:
        results = [run(bench, name, method, protocol, hands, seed) for name, method in methods.items()]
    # Labels are checked on the hand alone: on whole frames, the scenery would make strangers alike.
    findings = audit(bench if bench.options == CaptureOptions() else bench.apart(CaptureOptions()))
    failures = tuple(failure for _, failure in sorted(bench.failures.items()))
    if all(result.metrics.failure_to_acquire.value == 1 for result in results):
        raise DatasetError(
            f"no comparison could be made; the first fault is in {failures[0].file}: {failures[0].message}"
        )
    return _Study(bench, protocol, results, sections, findings, failures)


def _check(asked: Mapping[str, Any], has_images: bool, has_scores: bool) -> None:
    choices = {"paper": [*PAPERS], "protocol": get_args(ProtocolName), "hands": get_args(HandChoice)}
    for name, allowed in choices.items():
        if asked[name] is not None and asked[name] not in allowed:
            raise DorsaError(f"{name} must be one of {', '.join(allowed)}, not {asked[name]!r}")
    for name, low, high in (("enroll", 1, 2**31), ("repeats", 1, MAX_REPEATS), ("seed", 0, 2**63)):
        if asked[name] is not None and not low <= asked[name] <= high:
            raise DorsaError(f"{name} must lie between {low} and {high:,}, not {asked[name]}")
    given = [name for name in ("method", "protocol", "enroll", "sweep", "sessions") if asked[name]]
    if not has_images and (not has_scores or given or asked["paper"] or asked["options"]):
        raise DatasetError("name a data set: only score files can be evaluated without one")
    if asked["paper"] and (given or asked["hands"] != "both"):
        raise DorsaError(f"a paper brings its own methods and protocols: leave out {[*given, 'hands'][0]}")


def _labels(dataset: Dataset, hands: HandChoice) -> Labels:
    samples = [sample for sample in dataset.samples if hands in ("both", "fused") or sample.hand == hands]
    sides = {sample.hand for sample in samples}
    if not samples or (hands == "fused" and not {"left", "right"} <= sides):
        raise DatasetError(f"the data does not label the sides that the choice of hands {hands!r} needs")
    return Labels.of(replace(dataset, samples=in_natural_order(samples)))


def _protocol_for(
    labels: Labels, methods: Mapping[str, Method], asked: ProtocolName | None, sessions: tuple[str, str] | None
) -> ProtocolName:
    untrained = [name for name, method in methods.items() if isinstance(method, Learns)]
    if untrained and asked not in (None, "splits"):
        raise MethodError(
            f"{untrained[0]} must be trained: choose the protocol splits, or train a model on other people"
        )
    return asked or ("splits" if untrained else "sessions" if sessions else most_honest(labels))


def _cache_in(folder: Path | None) -> Cache:
    try:
        return Cache(folder and folder / "cache")
    except OSError as error:
        raise DorsaError(f"cannot write in {folder}: {error.strerror}") from None


def _notes(study: _Study, results: Sequence[Result]) -> list[str]:
    notes = []
    if study.findings:
        notes.append(f"{counted(len(study.findings), 'finding')} of label errors or duplicates may distort the rates.")
    if study.failures:
        notes.append(f"{counted(len(study.failures), 'image')} gave no template, which counts as a miss.")
    if raw := [result.name for result in study.results if not result.comparisons.calibrated]:
        notes.append(f"No false-match rate is promised for {', '.join(raw)}: as run here, the scores are raw.")
    if not any(result.metrics.genuine_comparisons for result in results):
        notes.append("No hand has two images, so only strangers were compared.")
    if len({(result.metrics.probes, result.metrics.enrolled_hands) for result in results}) > 1:
        notes.append("The score files cover other trials than the rest, so the rows are not like for like.")
    return notes


def _write(
    folder: Path,
    evaluation: Evaluation,
    study: _Study,
    results: Mapping[str, Result],
    sections: Sequence[Section],
    record: dict[str, Any],
    progress: Progress,
) -> None:
    from dorsa.evaluation.report.writing import write_report  # Matplotlib takes a second to load

    title, lead = ", ".join(results), [evaluation.description]
    record |= asdict(evaluation) | {"report": "report.html"}
    for name, result in results.items():
        record["methods"][name] |= result.particulars()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if study.bench and study.protocol:
            dataset = study.bench.labels.dataset
            title = dataset.root.resolve().name
            lead = [
                f"{dataset.summary()}, labelled by {dataset.layout}.",
                f"Protocol “{evaluation.protocol}”. {lead[0]}",
            ]
            write_split(folder / "split.csv", study.bench.labels, study.protocol)
        for result in study.results:
            write_scores(folder / f"scores-{file_stem(result.name)}.csv", result.comparisons)
        (folder / "metrics.json").write_text(json.dumps(record, indent=1, allow_nan=False) + "\n", encoding="utf-8")
        footer = f"dorsa {record['version']}, seed {record['seed']}. Every figure on this page is also in metrics.json."
        write_report(
            folder / "report.html", sections, progress, title=title, lead=lead, notes=evaluation.notes, footer=footer
        )
    except OSError as error:
        raise DorsaError(f"cannot write {error.filename or folder}: {error.strerror}") from None
