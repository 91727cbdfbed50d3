"""What ./doit runs: doit, on the dodo.py of the current folder."""

import runpy
import sys

from pinbench.graph.main import run_doit

if __name__ == "__main__":
    sys.exit(run_doit(runpy.run_path("dodo.py"), sys.argv[1:]))
