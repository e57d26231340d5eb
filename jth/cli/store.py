"""Commands that store statements."""

from typing import IO, Any

import click

from jth.cli.app import SELECTORS, App, Time, command, memo, progress_bar
from jth.errors import InputError

_MAX_DECLARATION_FILE_BYTES = 32 << 20


@command(memo, 'jth memo remember "Releases are cut on Tuesdays." --kind rule', *SELECTORS[:4])
@click.argument("text", required=False)
@click.option(
    "--file", type=click.File("rb"), help='JSON Lines of {"text", "quote"?, "occurred_at"?, "project"?}; - is stdin.'
)
@click.option("--quote", help="The words that it rests on.")
@click.option(
    "--kind",
    type=click.Choice(["fact", "rule", "deadend"], False),
    help="The default is fact, or rule if it corrects one.",
)
@click.option("--valid-from", type=Time(), help="When it comes into force.")
@click.option("--valid-until", type=Time(), help="When it stops being in force.")
@click.option("--check", help='What it claims of the repository: JSON, or e.g. "README.md contains Usage".')
@click.option("--corrects", metavar="ID", multiple=True, help="Take this entry's place. Repeatable.")
@click.option("--supplements", metavar="ID", multiple=True, help="Add to this entry. Repeatable.")
@click.option("--conflicts-with", metavar="ID", multiple=True, help="Dispute this entry. Repeatable.")
def remember(app: App, text: str | None, file: IO[bytes] | None, **options: Any) -> None:
    """Store a statement of your own."""
    given = {name: value for name, value in options.items() if value or value == ""}
    if (text is None) == (file is None):
        raise click.UsageError("Give either a statement or --file.")
    if file is None:
        app.show(app.call("remember", text=text, **given), "stored")
        return
    if for_one := given.keys() - {option.name for option in SELECTORS}:
        raise click.UsageError(f"--{min(for_one).replace('_', '-')} is for a single statement, not for --file.")

    import shutil
    import tempfile

    with app.memory() as memory, tempfile.TemporaryFile() as copy, progress_bar("Storing") as progress:
        if not file.seekable():
            shutil.copyfileobj(file, copy)
            copy.seek(0)
        remembered = memory.remember_file(file if file.seekable() else copy, progress=progress, **given)
    app.show(remembered, "stored")


@command(memo, "jth memo record reply.md --source-session 01a2d672-9668-7853-bd2a-7761d7ac8d93")
@click.argument("file", type=click.File("rb"))
@click.option("--source-session", metavar="ID", help="The session whose transcript holds the evidence.")
@click.option("--project", metavar="ID", help="The project, if jth's hooks have not seen that session.")
def record(app: App, file: IO[bytes], **options: Any) -> None:
    """Hand in a declaration without a Stop event."""
    content = file.read(_MAX_DECLARATION_FILE_BYTES + 1)
    if len(content) > _MAX_DECLARATION_FILE_BYTES:
        raise InputError("That is more than 32 MiB; a declaration is at most 64 KiB.")
    try:
        declaration = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8. Save it as UTF-8.") from None
    app.show(app.call("record", declaration=declaration, **options), "stored")
