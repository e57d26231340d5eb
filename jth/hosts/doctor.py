"""`jth doctor`: why memory is not flowing, and what mends it."""

import os
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime

from jth import profile, settings
from jth.embedding.local import LocalEmbedder
from jth.errors import JthError
from jth.hosts import pause, spool
from jth.hosts.installation import HostStatus, Installation
from jth.memo import jobs
from jth.memo.store import Store
from jth.records import Check, Report
from jth.text import counted


class Diagnosis(Report):
    hosts: list[HostStatus] = []  # noqa: RUF012


def examine(folder: str, env_file: str | None) -> Diagnosis:
    checks: list[Check] = []
    hosts: list[HostStatus] = []
    try:
        located, binding = profile.locate(folder, env_file)
        loaded = settings.load(located)
    except JthError as error:
        return Diagnosis.of([Check("settings", "error", str(error), "Mend the settings file.")])
    checks += _settings(located)
    with closing(Store(loaded)) as store:
        checks += _store(store)
    if binding is None or not binding.has_memory:
        checks.append(Check("project", "warning", "This folder is not a connected project.", "jth init"))
    else:
        checks.append(Check("project", "ok", f"{binding.project}, in {binding.root}."))
        installation = Installation(located, binding, folder)
        if not installation.hosts:
            checks.append(Check("hooks", "warning", "jth is installed in no host.", "jth install"))
        for host in installation.hosts:
            try:
                hosts.append(installation.status(host))
                checks += _host(hosts[-1])
            except JthError as error:
                checks.append(Check(f"{host}.files", "error", str(error), "Mend that file, then run `jth install`."))
    diagnosis = Diagnosis.of(checks)
    diagnosis.hosts = hosts
    return diagnosis


def _settings(located: profile.Profile) -> Iterator[Check]:
    path = located.settings_file
    saved = profile.read_settings_file(path)
    yield Check("settings", "ok", f"{path if os.path.exists(path) else 'The defaults'}; data in {located.data_dir}.")
    if os.path.exists(path) and os.stat(path).st_mode & 0o077:
        yield Check("settings.mode", "warning", "Others can read the settings file.", f"chmod 600 {path}")
    if differing := sorted(name for name, value in located.overrides.items() if saved.get(name, "") != value):
        detail = f"This terminal overrides {', '.join(differing)}, which a host's hooks may not see."
        yield Check("settings.overrides", "warning", detail, f"Put the value in {path}, or unset it.")
    if pause.is_paused(located):
        yield Check("paused", "warning", "The hooks are switched off.", "jth unpause, and unset JTH_DISABLE")


def _store(store: Store) -> Iterator[Check]:
    if spooled := len(spool.waiting(store.settings.profile)):
        yield Check("spool", "warning", f"Not yet in the database: {counted(spooled, 'declaration')}.", "jth memo work")
    try:
        with store.database.connection() as connection:
            yield Check("database", "ok", f"PostgreSQL {connection.info.parameter_status('server_version')} answers.")
            counts, stranded = jobs.counts(connection), jobs.stranded(store, connection)
            failure = jobs.latest_error(store, connection)
    except JthError as error:
        yield Check("database", "error", str(error), "jth db status")
        return
    detail = ", ".join(f"{number:,} {status}" for status, number in counts.items()) + "."
    if counts["failed"] or counts["partial"]:
        yield Check("queue", "warning", detail, "Mend what `jth memo status` shows, then `jth memo retry --all`.")
    elif stranded or counts["queued"]:
        yield Check("queue", "warning", detail, "jth memo reindex" if stranded else "jth memo work")
    else:
        yield Check("queue", "ok", detail)
    if store.embedder is None:
        yield Check("embedder", "ok", "None: search is by keyword only.")
    elif isinstance(store.embedder, LocalEmbedder) and not store.embedder.is_downloaded():
        yield Check("embedder", "warning", "The local model is not downloaded, so search is by keyword.", "jth init")
    elif failure:
        yield Check("embedder", "warning", failure, "Check the EMBEDDING_ settings, then `jth memo retry --all`.")
    else:
        yield Check("embedder", "ok", f"{store.embedder.settings.model} is configured; it was not called.")


def _host(status: HostStatus) -> Iterator[Check]:
    host = status.host
    if status.outdated:
        yield Check(f"{host}.files", "warning", f"Missing or out of date: {', '.join(status.outdated)}.", "jth install")
    for event, hook in status.hooks.items():
        name = f"{host}.{event}"
        state = "Installed and trusted" if hook.trusted else "Installed"
        if not hook.installed:
            yield Check(name, "error", "Not installed here, or it runs another installation of jth.", "jth install")
        elif hook.trusted is False:
            yield Check(name, "warning", "Installed, but not trusted, so Codex skips it.", "jth install --trust")
        elif hook.last_fired_at:
            yield Check(name, "ok", f"{state}; last fired {_local(hook.last_fired_at)}.")
        elif "ToolUse" in event:
            yield Check(name, "ok", f"{state}; it has never fired, which takes a particular tool call.")
        else:
            yield Check(
                name,
                "warning",
                f"{state}, but it has never fired.",
                f"Start a new `{host}` session here, with its hooks on.",
            )
    captured = (
        f"The last capture was {_local(status.last_capture_at)}." if status.last_capture_at else "No capture yet."
    )
    yield Check(f"{host}.capture", "ok", captured)


def _local(time: datetime) -> str:
    return time.astimezone().isoformat(timespec="seconds")
