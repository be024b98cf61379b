"""``python -m dorsa`` is the ``dorsa`` command."""

from dorsa.cli import main

raise SystemExit(main())
