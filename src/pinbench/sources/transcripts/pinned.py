"""Holding a case's source against the transcript that it names."""

from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.sources.transcripts.reading import read_transcript
from pinbench.spec.problems import shown
from pinbench.spec.trace_eval import TraceSource


def source_fault(path: Path, source: TraceSource) -> str | None:
    """Why the transcript is not the one that was pinned, and the cure."""
    try:
        transcript = read_transcript(path)
    except RefusedError as error:
        return str(error)
    last = len(transcript.events) - 1
    if transcript.sha256 != source.sha256.lower():
        return (
            f"{path.name} has changed: its SHA-256 is {transcript.sha256}. Restore the original, "
            "with the line ends that it had."
        )
    if source.session not in transcript.sessions:
        return f"{path.name} holds the session {shown(transcript.sessions[0])}. Name that one."
    if not source.first_event <= source.last_event <= last:
        return f"the events of {path.name} run from 0 to {last}. Give a range inside them."
    return None
