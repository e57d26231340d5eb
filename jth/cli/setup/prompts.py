"""Questions to the person. They go to stderr, which leaves stdout to the result."""

import click

from jth.text import printable


def ask(question: str, default: str | None = None, *, hidden: bool = False) -> str:
    return str(click.prompt(question, default=default, hide_input=hidden, show_default=not hidden, err=True)).strip()


def choose(question: str, *choices: str) -> str:
    """The first choice is the default."""
    return str(click.prompt(question, type=click.Choice(choices, False), default=choices[0], err=True))


def confirm(question: str, *, default: bool) -> bool:
    return click.confirm(printable(question), default, err=True)


def tell(error: Exception) -> None:
    click.secho(printable(str(error)), fg="red", err=True)
