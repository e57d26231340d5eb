"""Commands for the monitor. They run here, not in the resident process: they ask, and they read the environment."""

import sys
from typing import TYPE_CHECKING

import click

from jth.cli.app import App, command, group, root
from jth.errors import InputError

if TYPE_CHECKING:
    from jth.memory import Memory

monitor = group("monitor", "Export a trace of each agent turn. Off until started.")
root.add_command(monitor)


@command(monitor, "jth monitor start --endpoint http://127.0.0.1:4318")
@click.option("--endpoint", metavar="URL", help="An OTLP/HTTP collector. Without one, jth runs Phoenix.")
@click.option("--port", type=click.IntRange(1, 65535), help="Phoenix's port. The default is 6006, if that is free.")
@click.option("--yes", is_flag=True, help="Download Phoenix without asking.")
def start(app: App, endpoint: str | None, port: int | None, yes: bool) -> None:
    """Start exporting, to a collector or to a Phoenix on this machine."""

    def may_download(what: str) -> bool:
        if agreed := yes or (sys.stdin.isatty() and click.confirm(f"Download {what}?", err=True)):
            click.echo("Installing Phoenix. This takes a few minutes.", err=True)
        return agreed

    with _memory(app) as memory:
        app.show(memory.start_monitor(endpoint, port=port, may_download=may_download))


@command(monitor, "jth monitor stop")
def stop(app: App) -> None:
    """Stop exporting, and end the Phoenix that jth started. Its data stays."""
    with _memory(app) as memory:
        app.show(memory.stop_monitor())


@command(monitor, "jth monitor status")
def status(app: App) -> None:
    """Say whether it is on, where traces go, and how many spans wait."""
    with _memory(app) as memory:
        app.show(memory.monitor_status())


@command(monitor, "jth monitor open")
def open_(app: App) -> None:
    """Print Phoenix's address and, on a terminal, open it in the browser."""
    with _memory(app) as memory:
        url = memory.monitor_status().phoenix_url
    if url is None:
        raise InputError("jth is not running Phoenix. `jth monitor start`, without --endpoint, starts it.")
    app.show({"url": url})
    if app.is_for_people:
        click.launch(url)


@command(monitor, "jth monitor flush")
def flush(app: App) -> None:
    """Send the spans that wait. Exits 1 if the collector does not take them."""
    with _memory(app) as memory:
        app.show(memory.flush_monitor())


def _memory(app: App) -> "Memory":
    from jth.api import connect

    return connect(app.env_file, background=False)
