"""The quality scorers, each under the name of its folder in scoring/."""

from collections.abc import Mapping

from pinbench.scoring.quality.coverage import CoverageScorer
from pinbench.scoring.quality.duplication import DuplicationScorer
from pinbench.scoring.quality.lint import LintScorer
from pinbench.scoring.quality.protocol import QualityScorer

QUALITY: Mapping[str, QualityScorer] = {
    "lint": LintScorer(),
    "duplication": DuplicationScorer(),
    "coverage": CoverageScorer(),
}
