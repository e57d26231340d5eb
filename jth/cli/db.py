"""Commands for the database server."""

import click

from jth.cli.app import App, command, group, root

db = group("db", "Look after the database server.")
root.add_command(db)


@command(db, "jth db status")
def status(app: App) -> None:
    """Say where the database is and whether it runs. Starts nothing."""
    from jth.db import status
    from jth.resident import control

    app.show(status.describe(app.settings) | {"resident_processes": control.running(app.profile)})


@command(db, "jth db start")
def start(app: App) -> None:
    """Start the server that jth manages. Any use of jth does so too."""
    from jth.db import status
    from jth.db.connection import connect

    connect(app.settings, create=not app.settings.database_url).close()
    app.show(status.describe(app.settings))


@command(db, "jth db stop")
def stop(app: App) -> None:
    """Stop the resident process, and a server that jth manages."""
    from jth.db.server import Server
    from jth.errors import InputError
    from jth.resident import control

    try:
        server = Server(app.settings)
    except InputError:
        control.stop_all(app.profile)  # that much needs no valid settings
        raise
    with server.lock:  # or a resident process could start the server again in between
        residents = control.stop_all(app.profile)
        stopped = not app.settings.database_url and server.stop()
    app.show({"server_stopped": stopped, "resident_processes_stopped": residents})


@command(db, "jth db viewer")
@click.option("--rotate", is_flag=True, help="Give it a new password.")
@click.option("--disable", is_flag=True, help="Lock it out, and close the TCP port.")
def viewer(app: App, rotate: bool, disable: bool) -> None:
    """Set up a read-only account for DataGrip, Navicat or psql."""
    from jth.db import viewer

    if rotate and disable:
        raise click.UsageError("Choose --rotate or --disable.")
    app.show(viewer.disable(app.settings) if disable else viewer.enable(app.settings, rotate=rotate))
