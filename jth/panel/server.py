"""Putting the panel together, and listening."""

import logging
import os
import socket
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import parse_qsl

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from jth import api, logs, profile
from jth.errors import InputError, JthError, NotFoundError
from jth.panel import actions, pages
from jth.panel.guard import HOST, Guard
from jth.panel.visit import Site, Visit

_MAX_FORM_BYTES = 1 << 16

View = Callable[[Visit], Response]


def serve(
    folder: str, env_file: str | None, port: int, announce: Callable[[str], None], *, opens_browser: bool
) -> None:
    located, binding = profile.locate(folder, env_file)
    with api.connect(env_file, folder=folder) as memory:
        memory.selectors()  # a database that is out, or an agent's shell, is refused here and not in the browser
        with _listen(port) as listener:
            site = Site(memory, folder, env_file, binding.project if binding else None, logs.start(located))
            guard = Guard(_application(site), listener.getsockname()[1])
            logging.getLogger("uvicorn").handlers = logging.getLogger("jth").handlers
            announce(guard.address)
            if opens_browser:  # some browsers do not return until they are closed
                threading.Thread(target=webbrowser.open, args=[guard.invitation()], daemon=True).start()
            config = uvicorn.Config(
                guard,
                log_config=None,
                access_log=False,  # it would hold the token
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
                timeout_graceful_shutdown=2,
            )
            uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None
    # Or a page's body would wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _application(site: Site) -> Starlette:
    def endpoint(view: View) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            return await run_in_threadpool(_answer, view, Visit(site, request, await _form(request)))

        return respond

    def not_found(request: Request, _: Exception) -> Response:
        return Visit(site, request, ImmutableMultiDict()).problem(404, "There is no such page.")

    routes = [Route(path, endpoint(view), methods=["GET"]) for path, view in pages.ROUTES.items()]
    routes += [Route(path, endpoint(view), methods=["POST"]) for path, view in actions.ROUTES.items()]
    static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return Starlette(routes=[*routes, static], exception_handlers={404: not_found})


async def _form(request: Request) -> ImmutableMultiDict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_FORM_BYTES:
            raise HTTPException(413)
    return ImmutableMultiDict(parse_qsl(body.decode(errors="replace")))


def _answer(view: View, visit: Visit) -> Response:
    try:
        return view(visit)
    except JthError as error:
        status = 404 if isinstance(error, NotFoundError) else 400 if isinstance(error, InputError) else 503
        return visit.problem(status, str(error))
    except Exception as error:
        logging.getLogger(__name__).exception("A page failed")
        return visit.problem(500, logs.unexpected(error, visit.site.log_path))
