"""Checks that the probes catch and name every planted fault, and pass every correct kernel."""

import sys

from mutants.driver import main

sys.exit(main())
