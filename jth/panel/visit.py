"""One request: what it asks for, the addresses that lead on from it, and its answer."""

import re
import secrets
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from jth.errors import InputError
from jth.memo.access import Selectors
from jth.memo.browsing import NEWEST
from jth.memory import Memory
from jth.panel.rendering import TEMPLATES
from jth.text import storable
from jth.times import parse_time


class Notice(NamedTuple):
    key: str
    text: str
    warnings: list[str]


@dataclass
class Site:
    memory: Memory
    folder: str
    env_file: str | None
    project: str | None
    log_path: str
    # What recent actions came to. An address carries only a key, so no memory text lands in the browser's history.
    notices: deque[Notice] = field(default_factory=lambda: deque(maxlen=20))


class Visit:
    def __init__(self, site: Site, request: Request, form: ImmutableMultiDict[str, str]) -> None:
        self.site = site
        self.memory = site.memory
        self.form = form
        self.path: str = request.scope["path"]
        self.entry_id: str = request.path_params.get("id", "")
        self.query = {name: storable(value) for name, value in request.query_params.items()}
        # Empty stands for all projects.
        self.project = self.query.get("project", site.project or "")

    @cached_property
    def selectors(self) -> Selectors:
        return self.memory.selectors(self.project or None)

    @cached_property
    def as_of(self) -> datetime | None:
        """The last moment of the chosen day, here."""
        if not (day := self.query.get("as_of")):
            return None
        local = parse_time(day, "As of").astimezone().replace(tzinfo=None)
        return parse_time(local.replace(hour=0, minute=0, second=0) + timedelta(days=1, microseconds=-1), "As of")

    @property
    def notice(self) -> Notice | None:
        return next((each for each in list(self.site.notices) if each.key == self.query.get("notice")), None)

    def number(self, name: str, default: int = 0) -> int:
        if not re.fullmatch(r"[0-9]{0,15}", given := self.query.get(name, "")):
            raise InputError(f"`{name}` must be a whole number.")
        return int(given) if given else default

    def cursor(self, name: str) -> int:
        return self.number(name, NEWEST)

    def url(self, path: str, /, **query: object) -> str:
        """An address in the panel, for the same project."""
        kept = {name: self.query.get(name) for name in ("token", "project")}
        return f"{path}?{urlencode({name: value for name, value in (kept | query).items() if value is not None})}"

    def here(self, /, **changes: object) -> str:
        return self.url(self.path, **(self.query | {"notice": None} | changes))

    def render(self, template: str, **context: Any) -> Response:
        projects = dict.fromkeys([*(each.id for each in self.memory.projects()), self.project])
        page = TEMPLATES.get_template(f"{template}.html")
        return HTMLResponse(page.render(visit=self, projects=[name for name in projects if name], **context))

    def problem(self, status: int, message: str) -> Response:
        """Asks nothing of the database, which may be the problem."""
        page = TEMPLATES.get_template("problem.html")
        return HTMLResponse(page.render(visit=self, projects=[], message=message), status)

    def done(self, text: str, warnings: list[str] | None = None, *, to: str | None = None) -> Response:
        """Go to a page, by default the one that the form was on, and say there what happened."""
        self.site.notices.append(notice := Notice(secrets.token_hex(4), text, warnings or []))
        path, _, query = (to or self.form.get("back", "/")).partition("?")
        if not re.fullmatch(r"/|(/[\w-]+)+", path, re.ASCII):
            path = "/"
        kept = dict(parse_qsl(query, keep_blank_values=True))
        return RedirectResponse(self.url(path, **(kept | {"notice": notice.key})), 303)
