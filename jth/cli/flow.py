"""Commands for task flow."""

import os
from typing import IO, Any

import click

from jth import jsonl
from jth.cli.app import WORKSPACE, App, command, group, root
from jth.cli.hosts import HOST, TRUST, choices_of
from jth.errors import InputError
from jth.hosts import NAMES

flow = group("flow", "Keep a long task on course, and hand it over.")
root.add_command(flow)

AVAILABILITY = click.Choice(["available", "unavailable", "unknown"], False)


def _folder(app: App) -> str:
    binding = app.located[1]
    return binding.folder if binding else os.path.realpath(app.folder)


@command(flow, "jth flow install", HOST, TRUST, WORKSPACE)
@click.option("--project", metavar="ID", help="The project's id, where `jth init` has not run.")
def install(app: App, project: str | None, hosts: tuple[str, ...], **options: Any) -> None:
    """Add the jth-flow skill and its lines in the briefing. `jth init` includes this."""
    from jth.hosts.installation import Installation, default_hosts, unconnected_binding

    binding = app.located[1] or unconnected_binding(app.profile, app.folder, project)
    if project and project != binding.project:
        raise InputError(f"This folder is the project {binding.project!r}. `jth project rename` changes that.")
    installation = Installation(app.profile, binding, app.folder)
    app.show(
        installation.install(
            list(hosts) or installation.hosts or default_hosts(), choices_of(options) | {"flow": "yes"}
        )
    )


@command(flow, "jth flow uninstall", WORKSPACE)
def uninstall(app: App) -> None:
    """Take task flow out of the hosts. Memory stays."""
    from jth.hosts.installation import Installation

    app.show(Installation(app.profile, app.binding, app.folder).remove_flow())


def _describe(app: App) -> None:
    """Show the project's scope, the policy and where it came from, and when flow was last shown."""
    from jth.hosts import flow

    app.show(flow.describe(app.profile, app.located[1], _folder(app)))


for _name in ("status", "context"):
    command(flow, f"jth flow {_name}", WORKSPACE, name=_name)(_describe)


@command(flow, "jth flow config --scope user --mode strict", WORKSPACE)
@click.option("--scope", type=click.Choice(["user", "project"], False), default="project", show_default=True)
@click.option(
    "--mode", "chosen", type=click.Choice(["adaptive", "strict", "inherit"], False), help="Strict plans every change."
)
def config(app: App, scope: str, chosen: str | None) -> None:
    """Show or set the policy's mode."""
    from jth.flow import mode

    if chosen:
        mode.configure(app.profile, _folder(app), scope, chosen)
    app.show(
        {
            "policy": mode.resolve(app.profile, _folder(app))._asdict(),
            "file": mode.paths(app.profile, _folder(app))[scope],
        }
    )


@command(flow, """echo '{"request": {"intent": "design"}}' | jth flow policy -""", WORKSPACE)
@click.argument("file", type=click.File("rb"))
@click.option(
    "--mode", type=click.Choice(["adaptive", "strict", "inherit"], False), help="Override the configured mode."
)
@click.option("--host", "name", type=click.Choice(NAMES, False), help="The default is the calling host, or else codex.")
@click.option("--plan-tool", type=AVAILABILITY, default="unknown", help="Whether the agent has the host's plan tool.")
@click.option("--goal-tools", type=AVAILABILITY, default="unknown", help="Whether it has the host's goal tools.")
@click.option(
    "--role", type=click.Choice(["primary", "delegate"], False), default="primary", help="A delegate gets no calls."
)
def policy(app: App, file: IO[bytes], mode: str | None, name: str | None, **host: str) -> None:
    """Decide how much process a request needs, check its plan, and prepare the host's tool calls."""
    from jth.flow.policy import Host
    from jth.hosts import flow

    name = name or ("claude" if "CLAUDE_CODE_SESSION_ID" in os.environ else "codex")
    app.show(
        flow.evaluate(app.profile, _folder(app), jsonl.read_object(file, file.name), mode, Host(name, **host)),
        "document",
    )


@command(flow, 'jth flow checkpoint --goal "Move billing to v2" --done "schema" --next "backfill"')
@click.argument("file", type=click.File("rb"), required=False)
@click.option("--goal", help="What the whole task is for.")
@click.option("--done", multiple=True, help="A finished result. Repeatable.")
@click.option("--next", multiple=True, help="What comes next. Repeatable.")
@click.option("--decision", "decisions", multiple=True, help="A decision that the next session needs. Repeatable.")
@click.option("--verified", multiple=True, help="A check that passed. Repeatable.")
@click.option("--close", is_flag=True, help="End the task, so that no later session is told of it.")
def checkpoint(app: App, file: IO[bytes] | None, **options: Any) -> None:
    """Save where the task stands on this worktree and branch, from options or a JSON FILE."""
    fields = jsonl.read_object(file, file.name) if file else {}
    app.show(
        app.call("checkpoint", fields=fields | {name: value for name, value in options.items() if value}), "checkpoint"
    )


@command(flow, "jth flow resume")
def resume(app: App) -> None:
    """Show the open checkpoint of this worktree and branch, and how far the repository has moved since."""
    app.show(app.call("resume"), "checkpoint")
