"""What an audit found: the models of `pinbench audit --json`. All their texts are redacted."""

from datetime import datetime

from pydantic import Field

from pinbench.audit.history import Basis
from pinbench.spec.checks import RuleText
from pinbench.store.usage import ModelUsage, Part, Tokens


class Quote(Part):
    """One thing that an agent did, and where its log says so."""

    text: str
    """A short, redacted account of the command or the added line."""
    time: datetime | None
    session: str
    file: str
    """The log."""
    line: int
    """0 if the log is not made of lines, such as a database."""


class Counts(Part):
    """How one check fared. Every number counts sessions."""

    arose: int
    """Those that followed the rule, plus those that broke it at least once."""
    followed: int
    broken: int
    did_not_arise: int
    not_measured: int
    """Those whose log cannot tell."""
    breaches: list[Quote]
    """One from each of the latest sessions that broke the rule, the newest first."""
    examples: list[Quote]
    """The same for sessions that followed it."""


class Adherence(Counts):
    """How one check fared in the sessions that had its rule."""

    name: str
    kind: str
    part: str | None
    rule: RuleText | None
    proposed: bool
    """Whether the user has yet to confirm that the check says what the rule means."""
    text_is_gone: bool
    """Whether the rule's text is no longer in its file."""
    since: datetime | None
    """From when the rule is known to have been there. None if all sessions, or none, count."""
    dated_by: Basis | None
    before: Counts | None
    """The sessions before that, if any. The difference is an observation, and no proof."""
    not_loaded: int
    """The sessions that are not judged, since their agent did not get the rule."""

    @property
    def label(self) -> str:
        return f"{self.name} (proposed)" if self.proposed else self.name


class PartUse(Part):
    """How often one part of the harness was used, and what carrying it cost."""

    name: str
    kind: str
    file: str | None
    """None for what the logs name and the repository lacks, such as a personal skill."""
    tokens: int | None = None
    """What it adds to each request today, at 4 bytes a token. None if that is unknown."""
    since: datetime | None = None
    dated_by: Basis | None = None
    uses: int | None = None
    """For a text that is loaded on demand, the sessions. For a hook, a lower bound.

    None for a text that is always loaded, and for a hook of which no run is logged.
    """
    failures: int | None = None
    calls: int = 0
    """The model calls that carried it, or may have."""
    uncounted_calls: int = 0
    """Those that `cost_usd` leaves out: they have no price, or git cannot tell if it was there."""
    cost_usd: float | None = None
    """At list prices. None if its size is unknown, or if it leaves out every call."""


class StaleReference(Part):
    """A path or command that the harness names, and that the project lacks."""

    file: str
    line: int
    kind: str
    text: str


class Advice(Part):
    """One thing to do next."""

    text: str
    commands: list[str] = Field(default_factory=list)


class Audit(Part):
    """The result of `pinbench audit`."""

    repository: str
    sessions: int
    agents: dict[str, int]
    """The number of sessions of each agent."""
    first_session: datetime | None
    last_session: datetime | None
    adherence: list[Adherence]
    not_checked: list[RuleText]
    parts: list[PartUse]
    """The parts, the dearest first."""
    calls: int
    unpriced_calls: int
    cost_usd: float | None
    """What the calls with a known price cost, at list prices. None if there are only others."""
    usage: dict[str, ModelUsage]
    """The tokens of all sessions, by model."""
    subagent_tokens: Tokens
    """Those of them that subagents used, which some other tools leave out."""
    stale: list[StaleReference]
    skipped: dict[str, int]
    """How many lines and files of the logs could not be used, by reason."""
    notes: list[str]
    next_steps: list[Advice] = Field(default_factory=list)
    rules_file: str | None = None
    page: str | None = None
    """The path of the HTML page."""
