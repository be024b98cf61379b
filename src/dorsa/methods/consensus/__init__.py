"""The default method."""

from dorsa.methods.consensus.method import Consensus, Options

__all__ = ["Consensus", "Options"]
