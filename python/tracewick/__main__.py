import sys

from tracewick.cli import main

sys.exit(main())
