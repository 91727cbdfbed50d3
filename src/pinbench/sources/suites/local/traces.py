"""A manifest's `traceEval`."""

from pathlib import Path

from pydantic import Field

from pinbench.sources.suites.local.json_files import Lenient, PathText
from pinbench.sources.transcripts.pinned import source_fault
from pinbench.spec.problems import MistakeError
from pinbench.spec.trace_eval import Intent, Marker, Retrieval, TraceEval, TraceSource


class _Source(Lenient):
    session_id: str = Field(min_length=1)
    transcript_path: PathText
    sha256: str
    event_start: int = Field(ge=0)
    event_end: int = Field(ge=0)


class _Retrieval(Lenient):
    contains: Marker
    tool_names: list[str] = Field(default_factory=list)


class _Recall(Lenient):
    input_contains: list[Marker] = Field(min_length=1)
    tool_names: list[str] = Field(default_factory=list)


class TraceCase(Lenient):
    """As `mine transcript` drafts it."""

    source: _Source
    retrieval: list[_Retrieval] = Field(min_length=1)
    recall: _Recall

    def checked(self, home: Path) -> TraceEval:
        """The case for a scenario, once its transcript has proved to be the pinned one."""
        given = self.source
        source = TraceSource(
            session=given.session_id,
            sha256=given.sha256.lower(),
            first_event=given.event_start,
            last_event=given.event_end,
        )
        if fault := source_fault(home / given.transcript_path, source):
            raise MistakeError(f"traceEval.source: {fault}")
        return TraceEval(
            source=source,
            retrieval=[Retrieval(contains=r.contains, tools=r.tool_names) for r in self.retrieval],
            intent=Intent(input_contains=self.recall.input_contains, tools=self.recall.tool_names),
        )
