"""Switching the monitor on and off, and saying how it stands."""

import logging
from collections.abc import Callable

from filelock import BaseFileLock, FileLock
from msgspec import Struct

from jth import files
from jth.errors import InputError, JthError
from jth.hosts import watch
from jth.monitor import destination, export, outbox, phoenix
from jth.monitor.destination import Destination
from jth.settings import Settings
from jth.text import counted

log = logging.getLogger(__name__)


class MonitorStatus(Struct):
    on: bool
    endpoint: str | None
    # Of the Phoenix that jth started, while it runs.
    phoenix_url: str | None
    phoenix_pid: int | None
    # In spans.
    waiting: int
    cap: int
    dropped: int
    warnings: list[str]
    # Set by a flush.
    sent: int | None = None


def start(settings: Settings, endpoint: str | None, port: int | None, may_download: Callable[[str], bool]) -> None:
    if endpoint is not None and port:
        raise InputError("--port is for the Phoenix that jth runs. Give it or --endpoint, not both.")
    export.require_sdk()
    from jth.monitor.otlp import headers_in_environment

    server = phoenix.Phoenix(settings)
    with _lock(settings):
        if endpoint is not None:
            # Hosts do not pass variables on to hooks reliably, so the headers are saved now.
            target = Destination(destination.checked_endpoint(endpoint), headers_in_environment())
            server.stop()
        else:
            port = _run_phoenix(server, destination.load(settings.profile), port, may_download)
            target = Destination(f"{phoenix.address(port)}/v1/traces", phoenix_port=port)
        destination.save(settings.profile, target)


def stop(settings: Settings) -> None:
    with _lock(settings):
        try:
            export.run(settings.profile)
        except JthError as error:
            log.info("Spans are left waiting: %s", error)
        files.remove(watch.switch_file(settings.profile))
        phoenix.Phoenix(settings).stop()


def status(settings: Settings) -> MonitorStatus:
    export.collect(settings.profile)
    target, process = destination.load(settings.profile), phoenix.Phoenix(settings).process()
    spans, port = outbox.Outbox(settings.profile), target and target.phoenix_port
    waiting, dropped = spans.waiting(), spans.dropped()
    problems = {
        "Phoenix is not running. `jth monitor start` starts it again.": port and not process,
        f"Waiting for the next `jth monitor start`: {counted(waiting, 'span')}.": waiting and not target,
        f"Dropped so far, for want of a collector: {counted(dropped, 'span')}.": dropped,
    }
    return MonitorStatus(
        on=target is not None,
        endpoint=target.shown if target else None,
        phoenix_url=phoenix.address(port) if port and process else None,
        phoenix_pid=process.pid if process else None,
        waiting=waiting,
        cap=outbox.MAX_SPANS,
        dropped=dropped,
        warnings=[problem for problem, applies in problems.items() if applies],
    )


def _run_phoenix(
    server: phoenix.Phoenix, earlier: Destination | None, port: int | None, may_download: Callable[[str], bool]
) -> int:
    last_port = earlier.phoenix_port if earlier else None
    if last_port and port in (None, last_port) and server.process():
        return last_port
    if not server.is_installed() and not may_download(phoenix.DOWNLOAD):
        raise InputError(f"This needs {phoenix.DOWNLOAD}. Allow the download with --yes, or name an --endpoint.")
    server.stop()
    if not server.is_installed():
        server.install()
    return server.start(port, last_port)


def _lock(settings: Settings) -> BaseFileLock:
    files.private_dir(settings.profile.path("monitor"))
    return FileLock(settings.profile.path("monitor", "lock"), mode=0o600)
