"""The experiments of two papers, on any data set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dorsa.evaluation.experiment import Result
from dorsa.evaluation.papers import chiheb2011, huang2015
from dorsa.evaluation.protocols import ProtocolName
from dorsa.evaluation.report.content import Section


@dataclass(frozen=True)
class Paper:
    methods: tuple[str, ...]
    options: Mapping[str, object]
    """Where the paper's experiments differ from a method's defaults."""

    protocol: ProtocolName
    """That of the report's usual sections."""

    reproduce: Callable[..., tuple[list[Result], list[Section]]]
    """From the workbench, the methods by name, the protocol and the seed."""


PAPERS = {
    "huang2015": Paper(("multisource",), {"hessian.count": 1000}, "first-k", huang2015.reproduce),
    "chiheb2011": Paper(("pca", "lda", "ogm-pca", "ogm-lda"), {}, "splits", chiheb2011.reproduce),
}
