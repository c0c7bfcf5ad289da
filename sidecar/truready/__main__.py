import sys

from truready.cli import main

sys.exit(main())
