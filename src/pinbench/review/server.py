"""The server of `pinbench review`: one reviewer's runs and grades, for a local browser."""

import asyncio
import secrets
import signal
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import ChoiceLoader, PackageLoader
from pydantic import ValidationError

from pinbench.analysis.rows import Row
from pinbench.errors import PinbenchError, RefusedError
from pinbench.report.site.changes import pairs_of
from pinbench.report.site.render import environment
from pinbench.report.stored import Stored
from pinbench.report.words import plain
from pinbench.review.case import Mask, attachments_of, evidence_of
from pinbench.running.context import ordered_cells
from pinbench.scoring.rubric.card import Card, Mark
from pinbench.scoring.rubric.marking import condition_of
from pinbench.spec.loaded import Campaign
from pinbench.spec.rubric import DIMENSIONS
from pinbench.spec.workspace import choose_campaign, load_campaign
from pinbench.store.execution import SHARES, ArmGuess, Decision, Execution, Grade, Reviews
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest
from pinbench.store.runs import StoredRun
from pinbench.store.usage import Part


class Edit(Part):
    """A browser tab's change to one criterion's grade or note. Omitted fields stay as stored."""

    criterion: str
    wording: str
    grade: Grade | None = None
    """The new grade. An explicit None clears it."""
    note: str | None = None
    note_before: str = ""
    """The stored note that the tab started from."""


@dataclass(frozen=True)
class Case:
    """A run that has rubric criteria for a reviewer to grade."""

    id: str
    """An id that reveals nothing about the run. The browser gets no other."""
    row: Row
    run: StoredRun
    marks: Sequence[Mark]


class Desk:
    """One reviewer's queue of runs, and their saved grades.

    It holds the runs that were scored when it was opened, and takes no build's lock.
    """

    def __init__(
        self, campaign: Campaign, execution: Execution, reviewer: str, *, rehearsal: bool
    ) -> None:
        self.next_command = f"pinbench {'rehearse' if rehearsal else 'report'} pins={campaign.name}"
        """The command that brings the grades into the results."""
        self.campaign, self.execution, self.reviewer = campaign, execution, reviewer.casefold()
        self._reviews = Reviews(execution.folder)
        self._masks: dict[str, Mask] = {}
        # The rows first: a build that is running writes a run's records before its row.
        rows = Stored(execution).rows
        runs = {run.record.id: run for run in execution.runs.values()}
        cases = [
            Case(self._neutral_id(runs[row.run]), row, runs[row.run], marks)
            for row in rows
            if row.run in runs and row.arm in campaign.arms and row.scenario in campaign.scenarios
            if row.rubric and (marks := _open_marks(row, row.rubric))
        ]
        self.cases = {c.id: c for c in sorted(cases, key=lambda c: (c.row.scenario, c.id))}

    @classmethod
    def open(cls, workspace: Path, name: str | None, reviewer: str, *, rehearsal: bool) -> "Desk":
        campaign = load_campaign(workspace, choose_campaign(workspace, name))
        if not any(each.spec.rubric for each in campaign.scenarios.values()):
            raise RefusedError(
                f"No scenario of {campaign.name} has a rubric. Add `rubric: {{}}` to a "
                "scenario.yaml, then: pinbench pin report"
            )
        outputs = Outputs.of(workspace, campaign.name)
        execution = (outputs.rehearsal if rehearsal else outputs).current()
        if not execution.begun:
            command = "rehearse" if rehearsal else "campaign"
            fix = f"To make them: pinbench {command} pins={campaign.name}"
            if outputs.rehearsal.current().begun:
                fix += "\nTo grade its rehearsal, add --rehearsal."
            raise RefusedError(f"{campaign.name} has no runs yet. {fix}")
        if not (desk := cls(campaign, execution, reviewer, rehearsal=rehearsal)).cases:
            raise RefusedError(
                f"No scored run of {campaign.name} has a criterion for a reviewer. "
                f"If the rubric is new: pinbench pin report pins={campaign.name}"
            )
        return desk

    def decisions(self, case: Case) -> dict[str, Decision]:
        """Return this reviewer's grades and notes by criterion, ignoring reworded criteria."""
        wordings = {mark.wording for mark in case.marks}
        own = (r.decision for r in self._reviews.about(case.row.run) if r.reviewer == self.reviewer)
        return {each.criterion: each for each in own if each and each.wording in wordings}

    def graded(self, case: Case) -> int:
        return sum(bool(each.grade) for each in self.decisions(case).values())

    def is_graded(self, case: Case) -> bool:
        return self.graded(case) == len(case.marks)

    def ungraded(self) -> list[Case]:
        return [case for case in self.cases.values() if not self.is_graded(case)]

    def guess(self, case: Case) -> ArmGuess | None:
        own = (r.guess for r in self._reviews.about(case.row.run) if r.reviewer == self.reviewer)
        return [None, *filter(None, own)][-1]

    def choices(self, case: Case) -> list[str]:
        """Return the arms among which the reviewer may guess. Empty until the run is graded."""
        campaign = self.campaign
        cells = ordered_cells(campaign.spec, campaign.arms_for) if self.is_graded(case) else []
        own = (cell for cell in cells if cell.scenario == case.row.scenario)
        names = sorted({condition_of(self.campaign, cell.arm, cell.model) for cell in own})
        return names if names[1:] else []

    def refresh(self) -> None:
        """Load the grades that another `pinbench review` process has saved meanwhile."""
        self._reviews.refresh()

    def state(self, case: Case) -> dict[str, object]:
        """Return the saved grades and guess for a run's page. A guess of "" is "I cannot tell"."""
        guess, choices = self.guess(case), self.choices(case)
        return {
            "decisions": {
                criterion: {"grade": each.grade, "note": each.note}
                for criterion, each in self.decisions(case).items()
            },
            "choices": choices,
            "guess": (guess.arm or "") if guess and choices else None,
        }

    def decide(self, case: Case, edit: Edit) -> None:
        """Store an edit. Its note is left out if another tab has changed that note meanwhile.

        The page sees that in the `state`, joins the two texts, and sends them again.
        """
        if (edit.criterion, edit.wording) not in {(m.id, m.wording) for m in case.marks}:
            raise RefusedError("This run has no such criterion now. Load the page again.")
        blank = Decision(criterion=edit.criterion, wording=edit.wording, grade=None, note="")
        with self._reviews.locked():
            stored = self.decisions(case).get(edit.criterion, blank)
            changes = edit.model_dump(include={"grade"}, exclude_unset=True)
            if edit.note is not None and edit.note_before == stored.note:
                changes["note"] = edit.note
            if (decision := stored.model_copy(update=changes)) != stored:
                self._reviews.add(case.row.run, self.reviewer, decision)

    def name_arm(self, case: Case, arm: str | None) -> None:
        if not (choices := self.choices(case)) or arm not in (None, *choices):
            raise RefusedError("Grade every criterion first, then choose one of the arms shown.")
        with self._reviews.locked():
            if (guess := ArmGuess(arm=arm, among=len(choices))) != self.guess(case):
                self._reviews.add(case.row.run, self.reviewer, guess)

    def mask(self, case: Case) -> Mask:
        if (name := case.row.scenario) not in self._masks:
            runs = [run for run in self.execution.runs.values() if run.record.scenario == name]
            self._masks[name] = Mask(self.campaign, self.execution.snapshots, runs)
        return self._masks[name]

    def _neutral_id(self, run: StoredRun) -> str:
        """Return an id that hides the arm, survives a restart, and differs for each reviewer."""
        record = run.record
        return digest(["review", self.reviewer, record.key, record.started.isoformat()])[:10]


def _open_marks(row: Row, card: Card) -> list[Mark]:
    """Return the criteria that a reviewer grades, or none if no grade could change the score."""
    # A reviewer's own veto does not bar the run, since it can be taken back.
    is_barred = any(m.by == "evidence" and m.id in card.disqualified_by for m in card.marks)
    if is_barred or row.final_tree is None:
        return []
    return [mark for mark in card.marks if mark.by == "reviewer"]


HOST = "127.0.0.1"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_ASSETS = {"review.css": "text/css", "review.js": "text/javascript"}
_LARGEST_BODY = 16 * 2**20


class _Guess(Part):
    arm: str | None


class _Server:
    """The web server of a review.

    Every URL starts with a secret token. A cookie would go to other ports of this host too.
    """

    def __init__(self, desk: Desk) -> None:
        self._desk, self._token = desk, secrets.token_urlsafe(24)
        self._hosts: tuple[str, ...] = ()
        loaders = [PackageLoader("pinbench.review", "pages"), PackageLoader("pinbench.report.site")]
        self._pages = environment().overlay(loader=ChoiceLoader(loaders))
        self._pages.keep_trailing_newline = False
        app = web.Application(middlewares=[self._guard], client_max_size=_LARGEST_BODY)
        app.add_routes(
            [
                web.get("/{token}/", self._queue),
                web.get(r"/{token}/{asset:review\.(css|js)}", self._asset),
                web.get("/{token}/{case}", self._case),
                web.get("/{token}/{case}/state", self._state),
                web.post("/{token}/{case}/decision", self._decision),
                web.post("/{token}/{case}/guess", self._guess),
            ]
        )
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def run(self, port: int, announce: Callable[[str], None]) -> None:
        """Listen until interrupted, after passing the URL to `announce`. Port 0 is any free one."""
        ended = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, ended.set)
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, HOST, port).start()
        except OSError as error:
            raise RefusedError(
                f"Port {port} cannot be used: {error.strerror}. Leave out --port to get a free one."
            ) from None
        else:
            port = self._runner.addresses[0][1]
            self._hosts = (f"{HOST}:{port}", f"localhost:{port}")
            announce(f"http://{self._hosts[0]}/{self._token}/")
            await ended.wait()
        finally:
            await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if not self._is_ours(request):
                raise web.HTTPForbidden(text="Open the address that `pinbench review` printed.")
            self._desk.refresh()
            response = await handler(request)
        except web.HTTPRequestEntityTooLarge:
            text = f"The note is too long to send (over {_LARGEST_BODY >> 20} MiB). Shorten it."
            response = web.Response(status=413, text=text)
        except web.HTTPException as error:
            response = web.Response(status=error.status, text=error.text)
        except ValidationError:
            response = web.Response(status=400, text="The request is not a valid grade or guess.")
        except RefusedError as error:
            response = web.Response(status=409, text=str(error))
        except (PinbenchError, OSError):
            # The message may hold a run's path, and so its arm.
            text = "The store cannot be read or written. To see why: pinbench verify"
            response = web.Response(status=500, text=text)
        response.headers.update(_HEADERS)
        return response

    def _is_ours(self, request: web.Request) -> bool:
        """Whether a request has the secret token, and comes from our own host name and pages."""
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        token = [*request.path.split("/"), ""][1].encode(errors="replace")
        return (
            host in self._hosts
            and (origin == f"http://{host}" or (origin is None and request.method == "GET"))
            and request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
            and secrets.compare_digest(token, self._token.encode())
        )

    async def _queue(self, _: web.Request) -> web.Response:
        return self._page("queue.html")

    async def _asset(self, request: web.Request) -> web.Response:
        name = request.match_info["asset"]
        return web.Response(
            text=self._pages.get_template(name).render(), content_type=_ASSETS[name]
        )

    async def _case(self, request: web.Request) -> web.Response:
        desk, case = self._desk, self._find(request)
        return self._page(
            "case.html",
            case=case,
            mask=desk.mask(case),
            attachments=attachments_of(desk.campaign, case.run.record),
            steps=evidence_of(desk.execution.snapshots, case.run, desk.mask(case)),
            screenshots=pairs_of(desk.execution, case.row),
            DIMENSIONS=DIMENSIONS,
            GRADES=list(SHARES),
        )

    async def _state(self, request: web.Request) -> web.Response:
        return web.json_response(self._desk.state(self._find(request)))

    async def _decision(self, request: web.Request) -> web.Response:
        case = self._find(request)
        self._desk.decide(case, Edit.model_validate_json(await request.read()))
        return await self._state(request)

    async def _guess(self, request: web.Request) -> web.Response:
        case = self._find(request)
        self._desk.name_arm(case, _Guess.model_validate_json(await request.read()).arm)
        return await self._state(request)

    def _find(self, request: web.Request) -> Case:
        if case := self._desk.cases.get(request.match_info["case"]):
            return case
        raise web.HTTPNotFound(text="No run has this id.")

    def _page(self, template: str, **context: object) -> web.Response:
        html = self._pages.get_template(template).render(context, desk=self._desk)
        return web.Response(text=plain(html), content_type="text/html")


def serve(desk: Desk, port: int, announce: Callable[[str], None]) -> None:
    """Serve the review until Ctrl-C. Each grade is saved as it is given, so none is lost."""
    asyncio.run(_Server(desk).run(port, announce))
