"""The runners that a suite can name."""

from collections.abc import Mapping

from pinbench.scoring.protocol import SuiteRunner
from pinbench.scoring.runners.command import CommandRunner
from pinbench.scoring.runners.node_test import NodeTestRunner

RUNNERS: Mapping[str, SuiteRunner] = {"command": CommandRunner(), "node-test": NodeTestRunner()}
