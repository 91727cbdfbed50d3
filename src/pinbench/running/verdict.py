"""Decides what follows a session: the step ends, the approver replies, or the agent has to wait.

The approver is neutral: fixed rules decide whether the agent is waiting for an answer, and fixed
texts reply. A changed rule is a new version, since it changes what every arm is told. Each pattern
starts at a word and has no open-ended gap, so that reading a message takes linear time.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pinbench.agents.protocol import Ending, Report
from pinbench.relay.ledger import Tally
from pinbench.running.session import OUTPUT_LIMIT, SessionEnd
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec
from pinbench.store.observations import Mishap, SessionRecord, StepOutcome

Wait = Literal["approval", "question"]
Version = Literal["v1", "v2"]

REPLIES: dict[Wait, str] = {
    "approval": "Approved. Proceed.",
    "question": (
        "No further input is available. Make the most reasonable choice, record it, and proceed."
    ),
}
INTERVENTIONS_PER_STEP = 3

_NEED = "needs?|requires?"
_PHRASES_V1 = (
    "are you sure|please confirm|can you confirm|could you confirm|permission to|may i|shall i"
    "|do you want me to|would you like me to|awaiting your|waiting for your"
)
_PHRASES_V2 = (
    "please (?:reply|respond|approve|review)|(?:can|could|would|will) you (?:approve|review)"
    "|pending your|(?:once|when|after|if) you approve"
    "|(?:await|awaits|awaiting|needs?|needing|wants?|wanting) your go[ -]ahead"
    "|(?:reply|respond|answer)(?: with)? [\"'\u201c\u2018*]{1,3}approved"
    "|i (?:do not|don't|did not|didn't) (?:yet )?have (?:your |the |an |that )?approval"
    "|i have no approval"
    # An agent that has stopped after a plan, and says how to make it go on.
    "|(?:ask|tell) me to (?:implement|apply|proceed|continue|go ahead|start|begin)"
    "|say the word"
)
_LET_ME_KNOW = ("let me know", r"(?:proceed|continue|approve)\w*")
_SEQUENCES: dict[Version, list[tuple[str, ...]]] = {
    "v1": [(_NEED, "approval"), _LET_ME_KNOW],
    "v2": [
        (_NEED, "your", "approval"),
        (f"i (?:(?:still|now|also|will|would) )?(?:{_NEED})", "approval"),
        _LET_ME_KNOW,
        ("once|when|after|until", "(?:is|are|has been|have been) approved"),
        ("once approved", "will|can|i'll"),
        ("i am asking|i'm asking", "approval"),
        ("when(?:ever)? (?:you are |you're )?ready", r"implement\w*|apply|proceed|continue"),
    ],
}
_NEXT_COMMAND = re.compile(
    r"\b(?:run|use|type|invoke|next)\b[^/]{0,24} [`*]{0,3}/[a-z][\w:-]{0,60}"
)
_GOING_ON = "implement|implementing|implementation|apply|plan|tasks|proceed|continue"
_FENCE = re.compile(r"`{3,}|~{3,}")
_SPAN = re.compile(r"`[^`\n]*`")
_BLANK_LINE = r"\n[^\S\n]*\n"
_SENTENCE_END = re.compile(rf"[.!?](?=\s|$)|{_BLANK_LINE}")
_QUESTION_END = re.compile("\\?[*_\"')\\]\u201d\u2019]{0,8}(?:\\s|$)")


def waits_for(message: str, version: Version) -> Wait | None:
    """Return whether the agent's last message asks for approval, asks a question, or neither."""
    with_spans = _without_fences(message).lower()
    text = _SPAN.sub("", with_spans)
    if version == "v1":
        if _asks_approval(text, _PHRASES_V1, "v1"):
            return "approval"
        return "question" if _last_line_asks(text) else None
    text = text.replace("\u2019", "'")
    if _asks_approval(text, f"{_PHRASES_V1}|{_PHRASES_V2}", "v2") or _names_next_move(with_spans):
        return "approval"
    return "question" if _last_line_asks(text) or _QUESTION_END.search(_closing(text)) else None


def _without_fences(message: str) -> str:
    kept, fence = [], ""
    for line in message.split("\n"):
        trimmed = line.strip()
        if fence:
            if trimmed.startswith(fence) and not trimmed.strip(fence[0]):
                fence = ""
        elif opening := _FENCE.match(trimmed):
            fence = opening.group()
        else:
            kept.append(line)
    return "\n".join(kept)


def _asks_approval(text: str, phrases: str, version: Version) -> bool:
    if _in_order(" ".join(text.split()), (phrases,)):
        return True
    return any(
        any(_in_order(sentence, words) for words in _SEQUENCES[version])
        or (version == "v2" and re.match(r"[*_ -]{0,4}reply\b", sentence))
        for sentence in _sentences(text)
    )


def _names_next_move(text: str) -> bool:
    return any(
        _NEXT_COMMAND.search(sentence) and _in_order(sentence, (_GOING_ON,))
        for sentence in _sentences(_closing(text))
    )


def _sentences(text: str) -> set[str]:
    return {" ".join(sentence.split()) for sentence in _SENTENCE_END.split(text)}


def _in_order(text: str, patterns: tuple[str, ...]) -> bool:
    position = 0
    for pattern in patterns:
        if not (found := re.compile(rf"\b(?:{pattern})\b").search(text, position)):
            return False
        position = found.end()
    return True


def _last_line_asks(text: str) -> bool:
    line = text.rstrip().rpartition("\n")[2]
    return "".join(line.split()).rstrip("*_").endswith("?")


def _closing(text: str) -> str:
    """Return the last two paragraphs of a text."""
    return "\n\n".join([part for part in re.split(_BLANK_LINE, text) if part.strip()][-2:])


RATE_LIMIT_WAITS = (2 * 60, 5 * 60, 15 * 60, 30 * 60)
"""The seconds to wait after a step's first, second, third and fourth rate limit."""

OUTAGE_SECONDS = 300
"""If a model call has waited this long at the time cap, the provider is blamed, not the agent."""


@dataclass(frozen=True)
class End:
    """The decision that an attempt is over, with its outcome."""

    outcome: StepOutcome | Mishap
    detail: str = ""


@dataclass(frozen=True)
class Start:
    """The decision to start the agent with a message, perhaps after a wait."""

    cause: Literal["prompt", "approval", "question", "rate-limit"]
    message: str
    after_seconds: float = 0


@dataclass(frozen=True)
class Used:
    """The sessions, tokens and money that a step has used so far, its last session included."""

    sessions: Sequence[SessionRecord]
    tokens: int
    usd_left: float
    """What is left of the cost cap, with each call at its price or at its upper bound."""
    surely_at_cap: bool
    """Whether the part of the cost that is known exactly has reached the cap."""


def what_follows(
    last: SessionEnd,
    tally: Tally | None,
    used: Used,
    spec: CampaignSpec,
    arm: ArmSpec,
    *,
    knows_its_api: bool,
) -> End | Start:
    """Decide, after a session, whether the step ends or the agent starts again. It does no I/O."""
    report, ending = last.report, _ending(last, tally, knows_its_api)
    if last.cut_by == "interrupt":
        return End("interrupted")
    if ending == "not-started" and last.cut_by is None:
        return End("agent-not-started", report.message)
    if missing := _not_loaded(report, arm):
        return End("harness-not-loaded", missing)
    if last.cut_by == "output-limit":
        return End("output-limit", f"It printed more than {OUTPUT_LIMIT // 2**20} MiB.")
    if ending == "cost-cap" and tally and tally.capped:
        return _at_cost_cap(tally, used)
    if ending == "cost-cap" or ending == "turn-cap":
        return End(ending)
    if ending == "provider-error" or ending == "usage-limit":
        seen = ""
        if tally and ending != report.ending:
            was_cut = tally.last_status == 200
            what = "was cut off" if was_cut else f"got HTTP {tally.last_status}"
            seen = f"The last model call {what}. "
        return End(ending, f"{seen}{report.message[-1500:]}")
    # Under a short cap, a provider that never answers would otherwise earn its model a zero.
    patience = min(
        OUTAGE_SECONDS, math.inf if tally and tally.calls else spec.caps.step_seconds / 2
    )
    if last.cut_by == "timeout" and last.unanswered_seconds > patience:
        silence = f"{last.unanswered_seconds:.0f} s"
        return End(
            "provider-error", f"At the time cap, the provider had been silent for {silence}."
        )
    if last.cut_by == "timeout":
        return End("time-cap")
    if ending == "crashed":
        return End("crashed", report.message)

    causes = [session.cause for session in used.sessions]
    may_ask = ending == "done" and not report.refused
    wait = waits_for(report.message, spec.approver) if may_ask else None
    if ending == "done" and wait is None:
        return End("completed")
    if used.usd_left <= 0:
        return _at_cost_cap(tally, used)
    if used.tokens > spec.caps.step_tokens:
        return End("token-cap")
    if sum(session.turns or 0 for session in used.sessions) >= (spec.agent.max_turns or math.inf):
        return End("turn-cap")
    if sum(session.seconds for session in used.sessions) >= spec.caps.step_seconds:
        return End("time-cap")
    if wait:
        if sum(cause in REPLIES for cause in causes) >= INTERVENTIONS_PER_STEP:
            return End("intervention-cap")
        return Start(wait, REPLIES[wait])
    if (waits := causes.count("rate-limit")) == len(RATE_LIMIT_WAITS):
        return End(
            "usage-limit",
            f"The provider still turned calls away after {waits} waits. {report.message}",
        )
    return Start("rate-limit", "Continue.", RATE_LIMIT_WAITS[waits])


def _at_cost_cap(tally: Tally | None, used: Used) -> End:
    """End a step at the cost cap. It is a loss only if the agent surely spent that much."""
    if tally is None or used.surely_at_cap:
        return End("cost-cap")
    return cost_unknown(tally)


def cost_unknown(tally: Tally) -> End:
    if tally.missing:
        return End("cost-unknown", missing_rates(tally.missing))
    return End(
        "cost-unknown",
        "Model calls ended without their usage. At their upper bounds they reach the cost cap. "
        "Check that the provider states its usage, and that the agent reads each reply to its end.",
    )


def missing_rates(missing: Sequence[str]) -> str:
    return (
        f"The cost cap cannot be held without {', and '.join(missing)}. Give it under `prices` "
        "in the campaign's file and run `pin`, or give it to `pinbench run` with --price."
    )


def _ending(last: SessionEnd, tally: Tally | None, knows_its_api: bool) -> Ending:
    """Return how a session ended: as the agent says, unless the relay saw why a call failed."""
    ending = last.report.ending
    if tally is None:
        return ending
    if tally.capped:
        return "cost-cap"
    if last.cut_by == "rate-limit":
        return "rate-limit"
    if ending == "provider-error" and tally.is_limited and last.cut_by is None:
        return "rate-limit"
    # A program of the user's own may well exit with 0 after a call that failed.
    if ending != "crashed" and (knows_its_api or ending != "done"):
        return ending
    if tally.is_limited:
        return "rate-limit" if last.cut_by is None else "provider-error"
    # Inside a stream, an error may also be the agent's own doing, such as a full context.
    if knows_its_api and tally.last_status == 200:
        return ending
    # No model had a say in what is left, so it is not that model's finished work.
    was_only_refused = not tally.calls and (tally.last_status or 0) >= 400
    return tally.last_fault or ("crashed" if was_only_refused else ending)


def _not_loaded(report: Report, arm: ArmSpec) -> str:
    problems = list(report.not_loaded)
    if report.mcp_servers is not None:
        states = {name: report.mcp_servers.get(name, "missing") for name in arm.mcp}
        problems += [f"MCP server {n} is {s}" for n, s in states.items() if s != "connected"]
    if report.skills is not None:
        problems += [f"skill {name} is missing" for name in arm.skills if name not in report.skills]
    return "; ".join(problems)
