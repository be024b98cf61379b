"""The experiments of two papers, on any data set."""

from types import ModuleType

from dorsa.evaluation.papers import chiheb2011, huang2015

PAPERS: dict[str, ModuleType] = {"huang2015": huang2015, "chiheb2011": chiheb2011}
"""Each module has its ``METHODS``, its ``PROTOCOL``, and ``reproduce``, which gives results and report sections."""
