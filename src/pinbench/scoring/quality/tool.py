"""Running a scorer's main.mjs, which takes JSON and prints JSON."""

import json
from collections.abc import Sequence
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from pinbench.errors import PinbenchError, listing
from pinbench.sandbox.capture import Excerpt
from pinbench.sandbox.protocol import Command, Mount
from pinbench.scoring.protocol import SCORER
from pinbench.scoring.quality.limits import TOOL_HEAP_MIB, TOOL_SECONDS, LimitError
from pinbench.scoring.quality.protocol import QualityJob
from pinbench.scoring.runners.common import DETAIL_CHARACTERS, GRACE_SECONDS, LOG_BYTES, stopped_in

T = TypeVar("T")


def ask(
    job: QualityJob, tool: str, request: object, mounts: Sequence[Mount], shape: type[T]
) -> tuple[T, str]:
    """The tool's answer, and what else it printed."""
    command = Command(
        argv=["node", f"--max-old-space-size={TOOL_HEAP_MIB}", f"{SCORER}/main.mjs"],
        mounts=[*mounts, Mount(job.scorer, SCORER), *job.mounts],
        stdin=json.dumps(request).encode(),
        cwd="/tmp",
        timeout_seconds=TOOL_SECONDS,
        grace_seconds=GRACE_SECONDS,
    )
    answer, log = bytearray(), Excerpt(LOG_BYTES)
    ended = job.sandbox.run(command, answer.extend, log, job.stop)
    if ended.ended_by == "stop":
        raise stopped_in(tool)
    if ended.ended_by == "timeout":
        raise LimitError(f"{tool} did not end within its limit of {TOOL_SECONDS} s")
    if not ended.succeeded and "JavaScript heap out of memory" in log.text():
        raise LimitError(f"{tool} needed more than its limit of {TOOL_HEAP_MIB:,} MiB of memory")
    if not ended.succeeded:
        raise broken(tool, log.text() or f"It exited with {ended.code}.")
    try:
        return TypeAdapter(shape).validate_json(answer), log.text()
    except ValidationError as error:
        raise broken(tool, f"Its answer cannot be read: {error.errors()[0]['msg']}") from None


def broken(tool: str, said: str) -> PinbenchError:
    """A tool's failure says nothing about the code, so it never becomes a figure."""
    return PinbenchError(
        listing(
            f"{tool} failed, so the snapshot's quality was not measured:",
            [said.strip()[-DETAIL_CHARACTERS:]],
            "No run is lost. Check the tool's folder in scoring/, and run: doit score",
        )
    )
