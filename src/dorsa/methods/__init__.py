"""The recognition methods, behind one small protocol."""

from dorsa.methods.protocol import Explains, Method, Ranks
from dorsa.methods.registry import DEFAULT_METHOD, MethodSource, load_method

__all__ = ["DEFAULT_METHOD", "Explains", "Method", "MethodSource", "Ranks", "load_method"]
