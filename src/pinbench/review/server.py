"""The server of `pinbench review`: one reviewer's runs and grades, for a local browser."""

import asyncio
import secrets
import signal
from collections.abc import Callable, Sequence
from typing import TypeVar
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import ChoiceLoader, PackageLoader
from pydantic import ValidationError

from pinbench.errors import PinbenchError, RefusedError
from pinbench.report.site.changes import pairs_of
from pinbench.report.site.render import environment
from pinbench.report.words import plain
from pinbench.review.case import Change, changes_of, evidence_of
from pinbench.review.desk import Case, Desk, Edit
from pinbench.review.files import File, attachments_of
from pinbench.spec.rubric import DIMENSIONS
from pinbench.store.execution import SHARES
from pinbench.store.snapshots import printable
from pinbench.store.usage import Part

T = TypeVar("T")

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
# Whatever a file holds, a browser saves it. If one showed it, it would run in no origin.
_SAVED = {
    "Content-Type": "application/octet-stream",
    "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
}
_TYPES = {"css": "text/css", "js": "text/javascript"}
# A file is addressed by its number, since its path may name an arm.
_FILE = r"/{token}/{case:\w+}.{kind:seed|attached|changed}-{step:\d{1,6}}-{number:\d{1,9}}"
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
                web.get(r"/{token}/{asset:review\.(css|js)|pictures\.js}", self._asset),
                web.get(r"/{token}/{case:\w+}.seed", self._seed),
                web.get(_FILE, self._file),
                web.get(f"{_FILE}/save", self._save),
                web.get("/{token}/{case}", self._case),
                web.get("/{token}/{case}/next", self._next),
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
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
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
        text = self._pages.get_template(name).render()
        return web.Response(text=text, content_type=_TYPES[name.rpartition(".")[2]])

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

    async def _next(self, request: web.Request) -> web.Response:
        following = self._desk.after(self._find(request))
        address = f"/{self._token}/{following.id if following else ''}"
        return web.Response(status=303, headers={"Location": address})

    async def _seed(self, request: web.Request) -> web.Response:
        case = self._find(request)
        paths = self._desk.execution.snapshots.files(case.run.record.seed_tree)
        return self._page("seed.html", case=case, paths=map(printable, paths))

    async def _file(self, request: web.Request) -> web.Response:
        file, change = self._find_file(request)
        address = request.path.rpartition("/")[2]
        case = self._find(request)
        return self._page("file.html", case=case, file=file, change=change, address=address)

    async def _save(self, request: web.Request) -> web.Response:
        file, _ = self._find_file(request)
        saving = f"attachment; filename*=UTF-8''{quote(plain(file.name), safe='')}"
        return web.Response(body=file.content, headers={**_SAVED, "Content-Disposition": saving})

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

    def _find_file(self, request: web.Request) -> tuple[File, Change | None]:
        desk, case, asked = self._desk, self._find(request), request.match_info
        snapshots, step, number = desk.execution.snapshots, int(asked["step"]), int(asked["number"])
        if asked["kind"] == "changed":
            change = _nth(_nth(changes_of(snapshots, case.run, desk.mask(case)), step), number)
            return change.file, change
        if asked["kind"] == "attached":
            steps = attachments_of(desk.campaign, case.run.record) or []
            return _nth(_nth(steps, step), number), None
        path, entry = _nth([*snapshots.files(case.run.record.seed_tree).items()], number)
        return File(printable(path), snapshots.objects.blob(entry.blob)), None

    def _page(self, template: str, **context: object) -> web.Response:
        html = self._pages.get_template(template).render(context, desk=self._desk)
        html = html.replace("\r\n", "\n")
        return web.Response(text=plain(html), content_type="text/html")


def _nth(items: Sequence[T], number: int) -> T:
    if number >= len(items):
        raise web.HTTPNotFound(text="This run has no such file.")
    return items[number]


def serve(desk: Desk, port: int, announce: Callable[[str], None]) -> None:
    """Serve the review until Ctrl-C. Each grade is saved as it is given, so none is lost."""
    asyncio.run(_Server(desk).run(port, announce))
