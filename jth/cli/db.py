"""Commands for the database server."""

import click

from jth.cli.app import App, command, group, root

db = group("db", "Look after the database server.")
root.add_command(db)
member = group("member", "Say who shares the database, and which projects.")
db.add_command(member)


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


@command(db, "jth db backup")
@click.argument("file", required=False)
@click.option("--output", metavar="FILE", help="The same as FILE. The default is under backups/ in the data folder.")
def backup(app: App, file: str | None, output: str | None) -> None:
    """Dump jth's tables with pg_dump."""
    from jth.db import backup

    with app.memory(background=False) as memory:
        memory.require_person("db backup")
    app.show({"path": backup.backup(app.settings, file or output)})


@command(db, "jth db restore ~/.jth/backups/jth-20270131-090000-000000.dump")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.option("--force", "--yes", is_flag=True, help="Replace memory that is there, after backing it up.")
def restore(app: App, file: str, force: bool) -> None:
    """Put a backup in place of jth's tables."""
    from jth.db import backup, members, migrate
    from jth.resident import control

    with app.memory(background=False) as memory:
        memory.require_person("db restore")
    earlier = backup.restore(app.settings, file, overwrite=force, before=lambda: control.stop_all(app.profile))
    migrate.migrate(app.settings)
    members.readmit(app.settings)
    app.show({"restored": file, "backup_of_replaced": earlier})


@command(db, "jth db viewer")
@click.option("--rotate", is_flag=True, help="Give it a new password.")
@click.option("--disable", is_flag=True, help="Lock it out, and close the TCP port.")
def viewer(app: App, rotate: bool, disable: bool) -> None:
    """Set up a read-only account for DataGrip, Navicat or psql."""
    from jth.db import viewer

    if rotate and disable:
        raise click.UsageError("Choose --rotate or --disable.")
    app.show(viewer.disable(app.settings) if disable else viewer.enable(app.settings, rotate=rotate))


@command(member, "jth db member add member_a --project api --project web")
@click.argument("name")
@click.option("--project", metavar="ID", multiple=True, help="A project that they share. Repeatable.")
@click.option("--business", metavar="ID", multiple=True, help="Link those projects to a business. Repeatable.")
@click.option("--all-projects", is_flag=True, help="Share every project, and let them connect new ones.")
@click.option("--rotate", is_flag=True, help="Give an existing role a new password.")
def add(app: App, name: str, project: tuple[str, ...], business: tuple[str, ...], **options: bool) -> None:
    """Give a person a database role and projects, or more projects."""
    from jth.db import members
    from jth.memo.ids import checked_name

    with app.memory(background=False) as memory:
        memory.require_person("db member add")
    projects = [checked_name(each, "project") for each in project]
    businesses = [checked_name(each, "business") for each in business]
    app.show(members.add(app.settings, name, projects, businesses, **options))


@command(member, "jth db member remove member_a")
@click.argument("name")
@click.option("--project", metavar="ID", multiple=True, help="Take away only this project. Repeatable.")
def remove(app: App, name: str, project: tuple[str, ...]) -> None:
    """End a member's access, and their viewer's. What they stored stays."""
    from jth.db import members

    with app.memory(background=False) as memory:
        memory.require_person("db member remove")
    app.show(members.remove(app.settings, name, list(project)))


@command(member, "jth db member list")
def list_(app: App) -> None:
    """Show the members with their projects. A member sees only themselves."""
    from jth.db import members

    app.show(members.every(app.settings), "members")
