"""`python -m lance_commit`, the same as `lance-commit`."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
