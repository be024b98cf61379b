"""The ``dorsa`` command: a thin shell around the library.

Each command is one function in a file of its own. It imports what is heavy inside the function, so that
``--help`` answers at once.
"""

from dorsa.cli.app import main

__all__ = ["main"]
