"""The review's pages, served to one browser on this machine."""

import asyncio
import secrets
import signal
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from pydantic import ValidationError

from pinbench.errors import PinbenchError, RefusedError, count
from pinbench.reporting.review.attachments import attachments_of
from pinbench.reporting.review.desk import Case, Desk, Edit
from pinbench.reporting.site.prose import prose, sentence
from pinbench.reporting.site.screenshots import pairs_of
from pinbench.reporting.text import plain
from pinbench.spec.rubric import DIMENSIONS
from pinbench.store.reviews import SHARES
from pinbench.store.usage import Part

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


class Server:
    """Every address starts with a secret. A cookie would go to other ports of this host too."""

    def __init__(self, desk: Desk) -> None:
        self._desk, self._token = desk, secrets.token_urlsafe(24)
        self._hosts: tuple[str, ...] = ()
        self._pages = Environment(
            loader=ChoiceLoader(
                [
                    PackageLoader("pinbench.reporting.review", "pages"),
                    PackageLoader("pinbench.reporting.site"),
                ]
            ),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._pages.globals.update(count=count, DIMENSIONS=DIMENSIONS, GRADES=list(SHARES))
        self._pages.filters.update(prose=prose, sentence=sentence)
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

    async def start(self, port: int) -> str:
        """Gives the address to open. Port 0 is any free one."""
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, HOST, port).start()
        except OSError as error:
            await self.stop()
            raise RefusedError(
                f"Port {port} cannot be used: {error.strerror}. Leave out --port to get a free one."
            ) from None
        port = self._runner.addresses[0][1]
        self._hosts = (f"{HOST}:{port}", f"localhost:{port}")
        return f"http://{self._hosts[0]}/{self._token}/"

    async def stop(self) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if not self._is_ours(request):
                raise web.HTTPForbidden(text="Open the address that `pinbench review` printed.")
            self._desk.refresh()
            response = await handler(request)
        except web.HTTPRequestEntityTooLarge:
            text = f"A note and its last draft may have {_LARGEST_BODY >> 20} MiB. Shorten it."
            response = web.Response(status=413, text=text)
        except web.HTTPException as error:
            response = web.Response(status=error.status, text=error.text)
        except ValidationError:
            response = web.Response(status=400, text="That is no decision or guess.")
        except RefusedError as error:
            response = web.Response(status=409, text=str(error))
        except (PinbenchError, OSError):
            # The message may hold a run's path, and so its arm.
            text = "The store cannot be read or written. To see why: pinbench verify"
            response = web.Response(status=500, text=text)
        response.headers.update(_HEADERS)
        return response

    def _is_ours(self, request: web.Request) -> bool:
        """The Host shuts out a foreign name that leads here, and the Origin a foreign page."""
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
            steps=desk.evidence(case),
            screenshots=pairs_of(desk.execution, case.row),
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
    """Until Ctrl-C, which is how a review ends: every decision is on the disk by then."""

    async def run() -> None:
        server, ended = Server(desk), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, ended.set)
        announce(await server.start(port))
        await ended.wait()
        await server.stop()

    asyncio.run(run())
