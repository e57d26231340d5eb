"""The command that serves the web panel."""

import click

from jth.cli.app import App, command, root


@command(root, "jth panel --no-open")
@click.option("--no-open", is_flag=True, help="Print the address without opening a browser.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port. The default is any free one.")
def panel(app: App, no_open: bool, port: int) -> None:
    """See and govern memory in a browser, until Ctrl-C."""
    from jth.panel.server import serve

    def announce(address: str) -> None:
        if app.wants_json:
            app.show({"url": address})
        else:
            click.echo(address)
        if app.is_for_people:
            click.echo("The address holds a token, so keep it to yourself. Ctrl-C stops the panel.", err=True)

    serve(app.folder, app.env_file, port, announce, opens_browser=not no_open)
