"""`python -m fastboost` is the command `fastboost`."""

import sys

from fastboost.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
