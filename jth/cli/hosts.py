"""Commands for the agent hosts: installing, pausing, checking, and the entries that hosts run."""

import gc
import sys
from typing import TYPE_CHECKING

import click

from jth.cli.app import WORKSPACE, App, command, group, memo, root
from jth.hosts import NAMES
from jth.hosts.pause import set_paused

if TYPE_CHECKING:
    from jth.hosts.installation import Installation

HOST = click.Option(
    ["--host", "hosts"], type=click.Choice(NAMES, False), multiple=True, help="An agent host. Repeatable."
)
TRUST = click.Option(["--trust"], is_flag=True, help="Have Codex trust this project and jth's hooks.")
MEMORY = {
    host: click.Option(
        [f"--{host}-memory"],
        type=click.Choice(["off", "inherit"], False),
        help="Turn the host's own memory off here (the default at first), or leave it to the layer above.",
    )
    for host in NAMES
}


def choices_of(options: dict[str, str | bool | None]) -> dict[str, str]:
    return {name: "yes" if value is True else value for name, value in options.items() if value}


def _installation(app: App) -> "Installation":
    from jth.hosts.installation import Installation

    return Installation(app.profile, app.binding, app.folder)


@command(root, "jth install --host claude", HOST, TRUST, *MEMORY.values(), WORKSPACE)
def install(app: App, hosts: tuple[str, ...], **options: str | bool | None) -> None:
    """Install or refresh the hooks, MCP server and skills, here or in a linked worktree."""
    installation = _installation(app)
    chosen = list(hosts) or installation.hosts or [host for host in NAMES if host in app.binding.choices]
    app.show(installation.install(chosen, choices_of(options)))


@command(root, "jth uninstall", HOST, WORKSPACE)
def uninstall(app: App, hosts: tuple[str, ...]) -> None:
    """Put the hosts' files back as they were. Memory and settings stay."""
    app.show(_installation(app).uninstall(list(hosts) or [host for host in NAMES if host in app.binding.choices]))


def _add_host_commands(host: str) -> None:
    commands = group(host, f"Install, check or remove jth in {host}.")
    memo.add_command(commands)

    @command(commands, f"jth memo {host} install", *[TRUST] * (host == "codex"), MEMORY[host], WORKSPACE)
    def install(app: App, **options: str | bool | None) -> None:
        """Install or refresh the hooks, MCP server and skills."""
        app.show(_installation(app).install([host], choices_of(options)))

    @command(commands, f"jth memo {host} status", WORKSPACE)
    def status(app: App) -> None:
        """Say whether each hook is installed and trusted, and when it last fired."""
        app.show(_installation(app).status(host), "host")

    @command(commands, f"jth memo {host} uninstall", WORKSPACE)
    def uninstall(app: App) -> None:
        """Put the host's files back as they were."""
        app.show(_installation(app).uninstall([host]))


for _host in NAMES:
    _add_host_commands(_host)


@command(root, "jth pause")
def pause(app: App) -> None:
    """Switch all hooks off, in every project."""
    set_paused(app.profile, True)
    app.show({"paused": True})


@command(root, "jth unpause")
def unpause(app: App) -> None:
    """Switch the hooks on again."""
    set_paused(app.profile, False)
    app.show({"paused": False})


@command(root, "jth doctor", WORKSPACE)
def doctor(app: App) -> None:
    """Check the settings, database, queue, embedder and hooks. Calls no model."""
    from jth.hosts.doctor import examine

    report = examine(app.folder, app.env_file)
    app.show(report, "report")
    sys.exit(0 if report.ok else 1)


@command(root, "jth mcp", WORKSPACE)
def mcp(app: App) -> None:
    """Serve memory as MCP tools on stdio."""
    gc.disable()  # the SDK builds hundreds of classes on import, and a host is waiting
    from jth.mcp import serve

    gc.freeze()
    gc.enable()
    serve(app.folder, app.env_file)


@command(root, "jth hook codex < event.json")
@click.argument("host", type=click.Choice(NAMES))
def hook(app: App, host: str) -> None:
    """Handle one hook event from stdin. Hosts run this."""
    from jth.resident.hook import run

    run(host, app.env_file)
