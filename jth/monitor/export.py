"""From the hooks' events to the collector, away from any turn. Each stage can be repeated after a crash."""

import logging
import time
from collections import defaultdict
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from jth import files
from jth.errors import InputError
from jth.hosts import NAMES, capture, journal, watch
from jth.monitor import destination
from jth.monitor.events import Event, Span
from jth.monitor.outbox import Outbox
from jth.monitor.traces import Tracer
from jth.profile import Profile

_SETTLING_SECONDS = 0.2
_FORGOTTEN_SECONDS = 30 * 86_400

log = logging.getLogger(__name__)


def run(profile: Profile) -> int:
    """Send all that waits, and return how many spans that was."""
    collect(profile)
    outbox, target = Outbox(profile), destination.load(profile)
    if target is None or not outbox.waiting():
        return 0
    require_sdk()
    from jth.monitor import otlp

    with closing(outbox.batches()) as batches:
        return otlp.send(target, batches)


def require_sdk() -> None:
    with suppress(ModuleNotFoundError):
        if find_spec("opentelemetry.sdk") and find_spec("opentelemetry.exporter.otlp.proto.http"):
            return
    raise InputError(
        "The monitor needs the OpenTelemetry SDK. Install jth with its `monitor` extra: "
        "`uv tool install --compile-bytecode '.[monitor]'` in its clone."
    )


def collect(profile: Profile) -> None:
    """Turn the events that wait into spans in the outbox."""
    journal.drain(watch.folder(profile), lambda _, records, was_full: _trace(profile, records, was_full))


def _trace(profile: Profile, records: list[Any], was_full: bool) -> None:
    if was_full:
        log.warning("The monitor's journal was full, so some turns have no trace.")
    folder = Path(files.private_dir(profile.path("monitor", "sessions")))
    by_session = defaultdict(list)
    for record in records:
        with suppress(msgspec.ValidationError, UnicodeError):
            if (event := msgspec.convert(record, Event)).host in NAMES:
                by_session[files.digest(event.host, event.session)].append(event)
    for name, events in by_session.items():
        tracer, spans = _tracer(folder / name), list[Span]()
        try:
            for event in events:
                _await_transcript(event)
                spans += tracer.take(event)
            state = msgspec.json.encode(tracer)
        except Exception:  # one odd transcript must not hold up every other session for good
            log.exception("Cannot trace a session")
            state = b""
        Outbox(profile).add(spans)
        files.write_durably(str(folder / name), state)
    for path in folder.iterdir():
        if time.time() - path.stat().st_mtime > _FORGOTTEN_SECONDS:
            path.unlink()


def _tracer(path: Path) -> Tracer:
    try:
        return msgspec.json.decode(files.read(str(path)) or b"{}", type=Tracer)
    except msgspec.DecodeError:
        return Tracer()


def _await_transcript(event: Event) -> None:
    if event.name == "Stop":
        lag = max(capture.reader(event.host).LAG_SECONDS, _SETTLING_SECONDS)
        time.sleep(min(max(event.end + lag - time.time(), 0), lag))
