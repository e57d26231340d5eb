"""Commands that decide about entries."""

import sys
from typing import Any

import click

from jth.cli.app import PAGE, REASON, SELECTORS, App, command, group, memo, pass_app

ID = click.argument("id")
BATCH = click.Option(["--submission"], metavar="ID", help="All of this submission's candidates instead.")

review = group("review", "Approve or reject candidates. On its own, it steps through them.")
memo.add_command(review)


@pass_app
def _step_through(app: App) -> None:
    if click.get_current_context().invoked_subcommand:
        return
    inbox = app.call("review_list", limit=1_000, rejected=False)
    if not (inbox["results"] and app.is_for_people and sys.stdin.isatty()):
        app.show(inbox, "entries")
        return
    for place, candidate in enumerate(inbox["results"], 1):
        app.show(app.call("read", id=candidate["id"]), "card")
        question = f"{place} of {len(inbox['results'])}: approve, reject, skip or quit?"
        answer = click.prompt(question, type=click.Choice(["a", "r", "s", "q"], False), default="s")
        if answer == "q":
            return
        if answer != "s":
            decision = {"id": candidate["id"], "reason": click.prompt("Reason", default="reviewed at the terminal")}
            decided = (
                app.call("approve", evidence="read with its sources", **decision)
                if answer == "a"
                else app.call("reject", **decision)
            )
            app.show(decided, "decision")


review.callback, review.invoke_without_command, review.no_args_is_help = _step_through, True, False


@command(review, "jth memo review list", *PAGE, *SELECTORS)
@click.option("--rejected/--no-rejected", default=True, help="Whether rejected entries follow the waiting ones.")
def list_(app: App, **options: Any) -> None:
    """List candidates, each with why it was held."""
    app.show(app.call("review_list", **options), "entries")


@command(review, 'jth memo review approve 4f2a9c1b --reason "checked" --evidence docs/deploy.md', REASON, BATCH)
@click.argument("id", required=False)
@click.option("--evidence", metavar="REF", required=True, help="What the approval rests on.")
@click.option("--apply-change", is_flag=True, help="Also carry out a correction that was held with it.")
def approve(app: App, **options: Any) -> None:
    """Make an entry verified."""
    app.show(app.call("approve", **options), "decision")


@command(review, 'jth memo review reject 4f2a9c1b --reason "a guess"', REASON, BATCH)
@click.argument("id", required=False)
def reject(app: App, **options: Any) -> None:
    """Make an entry rejected. No search finds it again."""
    app.show(app.call("reject", **options), "decision")


@command(memo, 'jth memo archive 4f2a9c1b --reason "that service is gone"', REASON)
@click.argument("id", required=False)
@click.option("--session", metavar="ID", help="Archive this session's current_task entries instead.")
def archive(app: App, **options: Any) -> None:
    """Put an entry away. It can be restored."""
    app.show(app.call("archive", **options), "decision")


@command(memo, 'jth memo restore 4f2a9c1b --reason "needed again"', REASON)
@ID
def restore(app: App, **options: Any) -> None:
    """Take an entry out of the archive."""
    app.show(app.call("restore", **options), "decision")


@command(memo, 'jth memo forget 4f2a9c1b --reason "no longer true"', REASON)
@ID
def forget(app: App, **options: Any) -> None:
    """Retire an entry. It stays in history."""
    app.show(app.call("forget", **options), "decision")


@command(memo, "jth memo revert 4f2a9c1b")
@ID
@click.option("--reason", help="Why.")
def revert(app: App, **options: Any) -> None:
    """Undo a correction by asserting the earlier statement anew."""
    app.show(app.call("revert", **options), "decision")


@command(memo, "jth memo pin 4f2a9c1b")
@ID
def pin(app: App, id: str) -> None:
    """Show an entry at the start of every session."""
    app.show(app.call("pin", id=id), "decision")


@command(memo, "jth memo unpin 4f2a9c1b")
@ID
def unpin(app: App, id: str) -> None:
    """Stop showing an entry at the start of every session."""
    app.show(app.call("unpin", id=id), "decision")


@command(memo, "jth memo mute 4f2a9c1b")
@ID
@click.option(
    "--session",
    "--source-session",
    metavar="ID",
    help="The default is the calling session, or else the project's latest.",
)
def mute(app: App, **options: Any) -> None:
    """Keep an entry out of one session."""
    app.show(app.call("mute", **options))


@command(memo, "jth memo erase 4f2a9c1b --yes")
@ID
@click.option("--yes", is_flag=True, help="Do not ask.")
@click.option("--reason", help="Why. It is kept, so do not repeat the text in it.")
def erase(app: App, id: str, yes: bool, reason: str | None) -> None:
    """Remove an entry's text for good, from history too."""
    if not yes and not (sys.stdin.isatty() and app.is_for_people):
        raise click.UsageError("Erasing cannot be undone. Add --yes, or use `jth memo forget`, which keeps history.")
    if not yes:
        app.show(app.call("read", id=id, level="summary"), "card")
        click.confirm("Erase this for good?", abort=True)
    app.show(app.call("erase", id=id, reason=reason))
