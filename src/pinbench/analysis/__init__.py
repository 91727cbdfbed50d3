"""The analysis: from scored runs to metrics, comparisons, verdicts and summary.json."""
