"""A task that another harness grades, from a patch."""

from pydantic import Field

from pinbench.spec.fields import Strict


class PredictionSpec(Strict):
    """How a run's work is handed to SWE-bench's harness."""

    instance_id: str = Field(min_length=1)
    dataset: str = "SWE-bench/SWE-bench_Verified"
    """Where the harness finds the instance."""
    held_out: list[str] = Field(default_factory=list)
    """The files that the harness writes its own tests to. No patch touches them."""
