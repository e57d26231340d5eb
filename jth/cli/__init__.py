"""The command line: each module adds a group of commands that parse, call the library and print."""

import os
import sys

import click

from jth.cli import (  # noqa: F401  (importing registers them)
    check,
    db,
    decide,
    find,
    flow,
    hosts,
    init,
    monitor,
    move,
    panel,
    report,
    store,
    upkeep,
)
from jth.cli.app import App, root
from jth.errors import JthError
from jth.text import printable
from jth.version import __version__

click.version_option(__version__, prog_name="jth")(root)


def main() -> None:
    """Every failure exits 1, usage errors too: hosts take 2 for a veto."""
    app = App()
    try:
        sys.exit(root.main(prog_name="jth", obj=app, standalone_mode=False, help_option_names=["--help", "-h"]))
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        error.show()
        sys.exit(1)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(130)
    except JthError as error:
        sys.exit(f"jth: {printable(str(error))}")
    except OSError as error:
        sys.exit(
            f"jth: {error.strerror or error}"
            + (f": {printable(os.fsdecode(error.filename))}" if error.filename else ".")
        )
    except Exception as error:
        import logging

        from jth import logs

        path = logs.start(app.profile)
        logging.getLogger(__name__).exception("A command failed")
        sys.exit(f"jth: {logs.unexpected(error, path)}")
