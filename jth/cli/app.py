"""What all commands share: finding the settings, calling the resident process, and printing."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import click

from jth import profile
from jth.bindings import Binding
from jth.block import json_as_data
from jth.errors import InputError
from jth.resident import client
from jth.text import printable

if TYPE_CHECKING:
    from jth.memory import Memory
    from jth.settings import Settings

Function = TypeVar("Function", bound=Callable[..., Any])


class App:
    def __init__(self) -> None:
        self.env_file: str | None = None
        self.folder = os.curdir
        self.wants_json = False

    @cached_property
    def located(self) -> tuple[profile.Profile, Binding | None]:
        return profile.locate(self.folder, self.env_file)

    @property
    def profile(self) -> "profile.Profile":
        return self.located[0]

    @property
    def binding(self) -> Binding:
        if (binding := self.located[1]) is None:
            raise InputError(f"{os.path.abspath(self.folder)} is not a connected project. Run `jth init` there.")
        return binding

    @cached_property
    def settings(self) -> "Settings":
        from jth import settings

        return settings.load(self.profile)

    @property
    def is_for_people(self) -> bool:
        return not self.wants_json and sys.stdout.isatty()

    def call(self, method: str, **arguments: Any) -> Any:
        """A method of `jth.Memory`, run by the resident process."""
        return client.call(
            self.profile, {"method": method, "caller": client.caller(self.located[1]), "arguments": arguments}
        )

    def memory(self, *, background: bool = True) -> "Memory":
        """The library in this process, for commands that stream files or take long."""
        from jth.api import connect

        return connect(self.env_file, folder=self.folder, background=background)

    def show(self, result: Any, view: str = "fields") -> None:
        """Print a result: as JSON, or on a terminal with the function of that name in `views`."""
        if not isinstance(result, dict):
            import msgspec

            result = msgspec.to_builtins(result)
        if self.is_for_people:
            from jth.cli import views

            views.show(view, result)
        else:
            text = json.dumps(result, ensure_ascii=False)
            sys.stdout.buffer.write(
                printable(text if view == "injection" else json_as_data(text)).encode(errors="backslashreplace") + b"\n"
            )
            sys.stdout.buffer.flush()


pass_app = click.make_pass_decorator(App, ensure=True)


def _app_option(attribute: str, *names: str, **settings: Any) -> click.Option:
    def keep(context: click.Context, _: click.Parameter, value: Any) -> None:
        if value:
            setattr(context.ensure_object(App), attribute, value)

    return click.Option(list(names), expose_value=False, callback=keep, **settings)


JSON = _app_option("wants_json", "--json", is_flag=True, help="Print JSON, also on a terminal.")
ENV_FILE = _app_option("env_file", "--env-file", metavar="FILE", help="The settings file to use.")
WORKSPACE = _app_option(
    "folder", "--workspace", type=click.Path(exists=True, file_okay=False), help="The project's folder."
)


def group(name: str, summary: str) -> click.Group:
    return click.Group(name, help=summary, params=[ENV_FILE, JSON])


def command(
    parent: click.Group, example: str, *shared: click.Option, name: str | None = None
) -> Callable[[Callable[..., Any]], click.Command]:
    """Add a command that gets the App first. Its name is its function's, unless given."""

    def register(function: Callable[..., Any]) -> click.Command:
        made = parent.command(name or function.__name__.rstrip("_"), epilog=f"\b\nExample:\n  {example}")(
            pass_app(function)
        )
        made.params += [*shared, JSON]
        return made

    return register


@contextmanager
def progress_bar(what: str) -> Iterator[Callable[[int, int], None]]:
    """On stderr, and only if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


class Time(click.ParamType[str]):
    """Read here rather than by the resident process, whose time zone may be another."""

    name = "time"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from jth.times import parse_time

        return parse_time(value, param.opts[0] if param else "time").isoformat()


SELECTORS = (
    click.Option(["--project"], metavar="ID", multiple=True, help="Select a project. Repeatable."),
    click.Option(["--business"], metavar="ID", multiple=True, help="Select a business. Repeatable."),
    click.Option(["--user"], is_flag=True, help="Select your own preferences."),
    click.Option(["--session"], metavar="ID", help="Select one session's task memory."),
    click.Option(["--submission"], metavar="ID", help="Select what one submission stored."),
)
AS_OF = click.Option(["--as-of"], type=Time(), help="What was recorded and in force at that time.")
VISIBILITY = (
    click.Option(["--history"], is_flag=True, help="Add superseded, scheduled and expired entries."),
    click.Option(["--candidates", "--proposals"], is_flag=True, help="Add candidates."),
    click.Option(["--archived"], is_flag=True, help="Add archived entries."),
    AS_OF,
)
PAGE = (
    click.Option(["--limit"], type=click.IntRange(min=1), default=50, show_default=True, help="How many to show."),
    click.Option(["--offset"], type=click.IntRange(min=0), default=0, help="How many to pass over."),
)
EXTRACT = click.Option(["--extract", "--legacy"], is_flag=True, help="Call the second model of JTH_EXTRACT_BASE_URL.")
REASON = click.Option(["--reason"], required=True, help="Why. It is kept with the decision.")

root = group("jth", "Long-term memory for coding agents. Start with `jth init` in a project.")
memo = group("memo", "Store, find and look after memories.")
root.add_command(memo)
