"""Runs one file of hidden tests in this process and tells the host what happens.

Standard input holds the request: {key, file, settled, python_path}.
"""

import json
import os
import sys

# In a package, so that no module of the project finds its name taken.
from pinbench_scorer import imports
from pinbench_scorer.channel import open_channel

# These come after the suite's own `addopts`, and so override them.
OPTIONS = [
    f"--rootdir={imports.ORACLE}",
    f"--confcutdir={imports.ORACLE}",
    "--override-ini=cache_dir=/tmp/pytest-cache",
    "--maxfail=0",
    "--continue-on-collection-errors",
    # A captured line would be lost when its test hangs or exits.
    "--capture=no",
    # pytest prints no report, so any report in the output is the project's.
    "--verbosity=-2",
    "--override-ini=verbosity_test_cases=-2",
    "--no-summary",
    "--tb=short",
    "--color=no",
    # One test at a time, so that a hang has one owner.
    *("-p", "no:xdist"),
]


def main() -> None:
    request = json.load(sys.stdin)
    send = open_channel(request.pop("key"))
    pytest = imports.pinned_pytest(request["python_path"])

    from pinbench_scorer.reporter import Reporter

    reporter = Reporter(send, request["settled"], request["python_path"])
    leave = os._exit
    send("ready")
    try:
        code = int(pytest.main([*OPTIONS, request["file"]], plugins=[reporter]))
    except BaseException as error:
        reporter.crashed(error)
        code = 1
    reporter.finish(code)
    # Not sys.exit, which would wait for every thread that was left running.
    leave(code)


main()
