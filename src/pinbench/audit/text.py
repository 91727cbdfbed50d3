"""An audit in words: the terminal's text, and the sentences that the page shares with it."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from math import floor, log10
from pathlib import Path

from pinbench.agents.registry import repo_agents
from pinbench.audit.result import Adherence, Audit, PartUse, Quote
from pinbench.errors import count, first_few, listed, some

OBSERVATION = "The rate before a rule was added is an observation, and no proof of its effect."

_MOST_RULES, _MOST_QUOTED, _MOST_PARTS, _MOST_USED, _MOST_STALE = 8, 3, 5, 3, 3
_WIDTH = 100


def answer(audit: Audit) -> list[str]:
    """Return the sentences that sum an audit up."""
    name = Path(audit.repository).name or audit.repository
    agents = [
        repo_agents()[kind].title + (f" ({sessions:,})" if len(audit.agents) > 1 else "")
        for kind, sessions in audit.agents.items()
    ]
    if not audit.sessions:
        where = "If the logs are elsewhere, name their folder with --logs DIR."
        return [
            f"No logged session was found for {name}, so no rule was judged. {where}",
            *audit.notes,
        ]
    days = " to ".join(dict.fromkeys(map(day, (audit.first_session, audit.last_session))))
    read = (
        f"The logs hold {count(audit.sessions, 'session')} of {listed(agents)} in {name}, {days}."
    )
    return [_rules_answer(audit.adherence), read, _cost_answer(audit), *audit.notes]


def _rules_answer(checks: Sequence[Adherence]) -> str:
    arose = [each for each in checks if each.arose]
    broken = [each for each in arose if each.broken]
    if not arose:
        if any(each.before and each.before.arose for each in checks):
            return "Checked rules arose only before they are known to have been added."
        return "No checked rule arose." if checks else "No rule has a check yet."
    if not broken:
        return f"{count(len(arose), 'checked rule')} arose, and your agent broke none."
    worst = in_order(broken)[0]
    rate = f"{worst.label}, in {worst.broken} of {count(worst.arose, 'session')}"
    if len(broken) == 1:
        return f"Your agent broke 1 rule: {rate}."
    proposed = sum(each.proposed for each in broken)
    doubt = f" ({proposed} with only a proposed check)" if proposed else ""
    return f"Your agent broke {len(broken)} rules{doubt}. Most often: {rate}."


def _cost_answer(audit: Audit) -> str:
    if not audit.calls:
        return "The logs hold no token counts, so the cost is unknown."
    unpriced = some([model for model, used in audit.usage.items() if used.cost_usd is None], 3)
    if audit.cost_usd is None:
        return f"No list price is known for {unpriced}, so the cost is unknown."
    text = f"At list prices they cost {usd(audit.cost_usd)} USD"
    if carried := sum(part.cost_usd or 0 for part in audit.parts):
        text += f", of which carrying the harness's text took about {usd(carried)}"
    left_out = f" That leaves out {count(audit.unpriced_calls, 'call')} with no price: {unpriced}."
    return f"{text}.{left_out if audit.unpriced_calls else ''}"


def usd(amount: float) -> str:
    """Format an amount with enough digits that no cost reads as zero."""
    return (
        f"{amount:,.2f}" if amount >= 0.01 or not amount else f"{amount:.{-floor(log10(amount))}f}"
    )


def day(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d}" if time else "no date"


def in_order(checks: Sequence[Adherence]) -> list[Adherence]:
    """Sort checks so that the most often broken come first."""
    return sorted(checks, key=lambda c: (-c.broken, -c.arose, -(c.before.arose if c.before else 0)))


def before_text(check: Adherence) -> str:
    before = check.before
    return f"{before.broken} of {before.arose} broken" if before and before.arose else ""


def has_counts(check: Adherence) -> bool:
    return bool(check.arose or check.not_measured or before_text(check))


def remarks(check: Adherence) -> Iterator[str]:
    """Yield what a reader must know to read a check's counts."""
    if check.text_is_gone:
        yield "The rule's text is no longer in its file."
    if check.kind == "command":
        yield "A log cannot show whether this command passes on the final files. A study can."
    if check.before and check.dated_by == "file time":
        yield "Git lacks the text, so only sessions since its file last changed are judged."
    if check.before and check.dated_by == "incomplete history":
        yield "Git's history is incomplete here, so the rule may be older than it shows."


def figures(part: PartUse) -> list[str]:
    """Return a part's tokens, uses, failures and cost. One that does not apply is empty."""
    size = "unknown" if part.tokens is None else f"{part.tokens:,}"
    uses, failures = ("" if each is None else f"{each:,}" for each in (part.uses, part.failures))
    if part.kind == "hook":
        uses = f"{uses}+" if uses else "unknown"
    if part.cost_usd is None:
        return [size, uses, failures, "unknown"]
    bound = "at least " if part.uncounted_calls else ""
    return [size, uses, failures, f"{bound}{usd(part.cost_usd)}"]


def skipped_text(audit: Audit) -> str:
    reasons = [f"{reason} ({number:,})" for reason, number in audit.skipped.items()]
    return f"Skipped in the logs: {some(reasons, 4)}." if reasons else ""


def for_terminal(audit: Audit) -> str:
    """Return a short account of an audit. The page has the rest."""
    files = {"Rules": audit.rules_file, "Page": audit.page}
    blocks = [
        [line for sentence in answer(audit) for line in _wrapped(sentence)],
        list(_rules(audit)),
        list(_parts(audit)),
        list(_stale(audit)),
        list(_next_steps(audit)),
        [*_wrapped(skipped_text(audit)), *(f"{k}: {_short(v)}" for k, v in files.items() if v)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _rules(audit: Audit) -> Iterator[str]:
    checks = in_order(audit.adherence)
    shown = list(filter(has_counts, checks))[:_MOST_RULES]
    has_before, has_unmeasured = any(map(before_text, shown)), any(c.not_measured for c in shown)
    head = ["Rule, in sessions", "arose", "followed", "broken"]
    head += ["not measured" if has_unmeasured else "", "before added" if has_before else ""]
    rows = [
        [
            c.label,
            *map(str, (c.arose, c.followed, c.broken, c.not_measured or "")),
            before_text(c),
        ]
        for c in shown
    ]
    heading, *lines = _aligned([head, *rows])
    yield from [heading] if shown else ()
    for number, (check, line) in enumerate(zip(shown, lines, strict=True)):
        yield line
        if check.breaches and number < _MOST_QUOTED:
            yield from _breach(check, check.breaches[0])
    if has_before:
        yield OBSERVATION
    about: dict[str, list[str]] = {}
    for check in checks:
        for remark in remarks(check):
            about.setdefault(remark, []).append(check.label)
    for remark, names in about.items():
        yield from _wrapped(f"{some(names, 3)}: {remark[0].lower()}{remark[1:]}")
    rest, more = len(checks) - len(shown), "more " if shown else ""
    others = [count(rest, f"{more}check")] if rest else []
    if audit.not_checked:
        others.append(f"{count(len(audit.not_checked), 'rule')} with no check (not checked)")
    yield from [f"The page lists {listed(others)}."] if others else ()


def _breach(check: Adherence, quote: Quote) -> Iterator[str]:
    if rule := check.rule:
        written = f"{rule.file}:{rule.line}: {rule.text.replace('**', '')}"
        yield from _wrapped(textwrap.shorten(written, 180, placeholder=" ..."), "    ", "      ")
    # Without a line, only the whole id leads to the place.
    session, line = (quote.session[:8], f":{quote.line}") if quote.line else (quote.session, "")
    said = f"{day(quote.time)}, session {session}: {quote.text}"
    yield from _wrapped(said, "    ", "      ")
    yield f"    {_short(quote.file)}{line}"


def _parts(audit: Audit) -> Iterator[str]:
    own = [part for part in audit.parts if part.file]
    used = sorted(own[_MOST_PARTS:], key=lambda part: (-(part.failures or 0), -(part.uses or 0)))
    shown = own[:_MOST_PARTS] + [part for part in used[:_MOST_USED] if part.uses]
    if not shown:
        return
    rows = [["Part", "tokens", "uses", "failures", "USD to carry"]]
    rows += [[part.name, *figures(part)] for part in shown]
    yield from _aligned(rows if audit.sessions else [row[:2] for row in rows])
    if rest := Counter(part.kind for part in own if part not in shown):
        kinds = [count(n, "MCP server" if kind == "mcp" else kind) for kind, n in rest.items()]
        yield from _wrapped(f"The page also lists {listed(kinds)}.")


def _stale(audit: Audit) -> Iterator[str]:
    lines = [f"{each.file}:{each.line}: no such {each.kind}: {each.text}" for each in audit.stale]
    yield from ["Stale references"] if lines else ()
    yield from (f"  {line}" for line in first_few(lines, _MOST_STALE))


def _next_steps(audit: Audit) -> Iterator[str]:
    yield from ["What to do next"] if audit.next_steps else ()
    for step in audit.next_steps:
        yield from _wrapped(step.text, "  - ", "    ")
        yield from (f"      {command}" for command in step.commands)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out a table with its first column on the left, and without its empty columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for number, (name, *cells) in enumerate(rows):
        first = f"  {name}" if number else name
        rest = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True) if width)
        lines.append("  ".join([first.ljust(widths[0] + 2), *rest]).rstrip())
    return lines


def _wrapped(text: str, initial_indent: str = "", subsequent_indent: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=initial_indent,
        subsequent_indent=subsequent_indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _short(path: str) -> str:
    home = f"{Path.home()}/"
    return f"~/{path.removeprefix(home)}" if path.startswith(home) else path
