"""The program behind ./doit, which runs doit on the dodo.py of the current folder."""

import runpy
import sys

from pinbench.graph import collect_rarely

if __name__ == "__main__":
    collect_rarely()
    from pinbench.graph.main import run_doit

    sys.exit(run_doit(runpy.run_path("dodo.py"), sys.argv[1:]))
