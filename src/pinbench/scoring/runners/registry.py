"""The runners that a suite can name."""

from collections.abc import Mapping

from pinbench.scoring.protocol import SuiteRunner
from pinbench.scoring.runners.command import CommandRunner
from pinbench.scoring.runners.harbor import HarborRunner
from pinbench.scoring.runners.junit import JUnitRunner
from pinbench.scoring.runners.node_test import NodeTestRunner
from pinbench.scoring.runners.project import ProjectRunner
from pinbench.scoring.runners.pytest import PytestRunner

RUNNERS: Mapping[str, SuiteRunner] = {
    "command": CommandRunner(),
    "harbor": HarborRunner(),
    "junit": JUnitRunner(),
    "node-test": NodeTestRunner(),
    "project": ProjectRunner(),
    "pytest": PytestRunner(),
}
