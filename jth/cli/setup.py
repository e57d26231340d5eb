"""The steps of `jth init`. It asks only what is missing, and touches the project last."""

import os
import sys
from contextlib import closing
from typing import Any

import click
import msgspec

from jth import bindings, files, repository, settings
from jth.cli.app import App
from jth.db import migrate, status
from jth.db.cluster import Cluster
from jth.db.connection import Connection
from jth.embedding import open_embedder
from jth.errors import DatabaseError, EmbedderDownError, EmbedderError, ForeignSchemaError, InputError, JthError
from jth.hosts import NAMES
from jth.hosts.installation import Installation, default_hosts
from jth.memo import ids, projects
from jth.memo.store import Store
from jth.profile import DESTINATION_VARIABLES, Profile, default_file, read_settings_file
from jth.resident import client
from jth.text import printable

_ENDPOINT = ("EMBEDDING_BASE_URL", "EMBEDDING_MODEL", "EMBEDDING_API_KEY")


class Setup:
    def __init__(self, app: App, *, asks: bool) -> None:
        self._app = app
        self._profile, self._binding = app.located
        self._asks = asks and sys.stdin.isatty()
        self._answers: dict[str, str] = {}
        self._notes: list[str] = []
        self._warnings: list[str] = []
        is_named = app.folder != os.curdir
        self._workspace = repository.workspace(
            self._binding.root if self._binding and not is_named else app.folder, exact=is_named or bool(self._binding)
        )
        if self._binding and self._binding.root != self._workspace.root:
            self._binding = None
        if not self._binding and (moved := self._before_a_move()):
            self._binding = moved
            if self._profile.settings_file == default_file():
                self._profile = Profile(moved.settings_file)
        self._saved = read_settings_file(self._profile.settings_file)

    def run(
        self, project: str | None, businesses: list[str], hosts: list[str], choices: dict[str, str]
    ) -> dict[str, Any]:
        self._leave_shared_settings_alone()
        project = project and ids.checked_name(project, "project")
        businesses = [ids.checked_name(business, "business") for business in businesses]
        earlier = self._binding.choices if self._binding else {}
        choices |= {"memory": "yes", "flow": earlier.get("flow", "yes")}
        hosts = hosts or [host for host in NAMES if earlier.get(host) == "installed"] or default_hosts()
        draft = bindings.Binding(
            self._workspace.root, "", [], self._profile.settings_file, None, None, earlier | choices
        )
        Installation(self._profile, draft, self._app.folder).check(hosts)

        self._set_up_database()
        embedder = self._set_up_embedder()
        with closing(Store(self._settings())) as store:
            with store.database.connection() as connection:
                project = project or self._choose_project(connection)
            if self._asks and "codex" in hosts and "trust" not in earlier | choices:
                choices["trust"] = (
                    "yes" if click.confirm("Have Codex trust this project and jth's hooks?", True, err=True) else "no"
                )
            self._save_settings()
            checkout = self._workspace.checkout_token()
            with store.database.writing() as (connection, _):
                known = self._binding.businesses if self._binding and self._binding.project == project else []
                businesses = projects.register(
                    connection, project, [*known, *businesses], self._workspace.origins(for_recording=True)
                )
        binding = bindings.Binding(
            self._workspace.root,
            project,
            businesses,
            self._profile.settings_file,
            self._workspace.checkout_file,
            checkout,
            earlier,
        )

        installation = Installation(self._profile, binding, binding.root)
        outcome = installation.install(hosts, choices)
        if (worktree := Installation(self._profile, binding, self._app.folder)).is_worktree:
            outcome.changed += worktree.install(hosts, choices).changed
        client.wake(self._profile)  # whatever waited for this database or model can go ahead
        return {
            "project": project,
            "business_ids": businesses,
            "root": binding.root,
            "settings_file": self._profile.settings_file,
            "database": status.describe(self._settings()),
            "embedder": embedder,
            "hosts": msgspec.to_builtins([installation.status(host) for host in hosts]),
            "changed": outcome.changed,
            "notes": self._notes + outcome.notes,
            "warnings": self._warnings + outcome.warnings,
            "next": f"Start `{'` or `'.join(hosts)}` here and state a rule; `jth memo list` then shows it.",
        }

    def _before_a_move(self) -> bindings.Binding | None:
        """This checkout's earlier record, under a folder that is gone."""
        token = self._workspace.checkout_file and bindings.checkout_token(self._workspace.checkout_file)
        if not token or self._workspace.root != self._workspace.top:
            return None
        known = (each for each in bindings.every(self._profile.data_dir) if each.checkout == token)
        return next(
            (
                each
                for each in known
                if each.checkout_file == os.path.join(each.root, ".git", bindings.CHECKOUT_FILE)
                and not os.path.exists(each.root)
            ),
            None,
        )

    def _leave_shared_settings_alone(self) -> None:
        """Saving a new destination into a file that other projects use would send their memory there too."""
        shared = self._profile.settings_file
        redirects = [name for name in self._lacking() if name in (*DESTINATION_VARIABLES, "JTH_DATA_DIR")]
        others = bindings.every(self._saved.get("JTH_DATA_DIR") or os.path.expanduser("~/.jth"))
        if redirects and any(
            each.has_memory
            and each.settings_file == shared
            and each.root != self._workspace.root
            and os.path.isdir(each.root)
            for each in others
        ):
            own = os.path.join(os.path.dirname(shared), f"{files.digest(self._workspace.root)}.env")
            self._profile = Profile(own, self._profile.data_dir)
            self._answers |= {name: value for name, value in self._saved.items() if name not in self._profile.overrides}
            self._saved = {}
            self._notes.append(f"Other projects use {shared}, so this one has a settings file of its own.")

    def _lacking(self) -> dict[str, str]:
        """The process variables that the settings file does not have."""
        inherited = dict(self._profile.overrides)
        if os.environ.get("JTH_DATA_DIR"):
            inherited["JTH_DATA_DIR"] = self._profile.data_dir
        return {
            name: value
            for name, value in inherited.items()
            if value and not (self._saved.get(name) or name in self._answers)
        }

    def _values(self) -> dict[str, str]:
        return self._saved | self._profile.overrides | self._answers

    def _settings(self) -> settings.Settings:
        return settings.parse(self._profile, self._values())

    def _database_settings(self) -> settings.Settings:
        return settings.parse(self._profile, self._values() | {"EMBEDDING_MODEL": "none"})

    def _set_up_database(self) -> None:
        current = self._database_settings()
        is_chosen = current.database_url or current.pg_data_dir or Cluster(current).exists()
        if not self._asks:
            self._settings()  # a bad embedder setting should fail before a cluster is made
        elif not is_chosen and _choose("Database: jth's embedded PostgreSQL, or your own?", "embedded", "own") == "own":
            self._ask_database_url()
        while True:
            try:
                migrate.migrate(self._database_settings())
                return
            except (DatabaseError, InputError) as error:
                if not (self._asks and self._values().get("JTH_DATABASE_URL")):
                    raise
                _tell(error)
                if isinstance(error, ForeignSchemaError) and click.confirm(
                    "Create a separate database on that server?", True, err=True
                ):
                    self._create_separate_database()
                else:
                    self._ask_database_url()

    def _ask_database_url(self) -> None:
        question = "PostgreSQL URL (hidden; leave it empty for the embedded server)"
        self._answers["JTH_DATABASE_URL"] = _ask(question, "", hidden=True)

    def _create_separate_database(self) -> None:
        try:
            self._answers["JTH_DATABASE_URL"] = migrate.create_beside(
                self._database_settings(), _ask("Its name", "jth_memory")
            )
        except DatabaseError as error:
            _tell(error)

    def _set_up_embedder(self) -> dict[str, Any]:
        values = self._values()
        has_run = any(
            binding.has_memory and binding.settings_file == self._profile.settings_file
            for binding in bindings.every(self._profile.data_dir)
        )
        if self._asks and values.get("EMBEDDING_BASE_URL") and not values.get("EMBEDDING_MODEL"):
            self._answers["EMBEDDING_MODEL"] = _ask("Embedding model")
        elif self._asks and not (has_run or any(values.get(name) for name in _ENDPOINT[:2])):
            self._choose_embedder(
                "Embeddings: a local model (220 MB), an OpenAI-compatible endpoint, or none?", "local"
            )
        while True:
            try:
                return self._probe()
            except (EmbedderError, InputError) as error:
                is_remote = bool(self._values().get("EMBEDDING_BASE_URL"))
                is_down = isinstance(error, EmbedderDownError)
                if is_down and not (
                    self._asks
                    and is_remote
                    and not click.confirm(f"{printable(str(error))} Keep it anyway?", False, err=True)
                ):
                    self._warnings.append(f"{error} Search is by keyword for now; vectors follow by themselves.")
                    return {"model": self._values().get("EMBEDDING_MODEL") or settings.LOCAL_MODEL, "ready": False}
                if not self._asks:
                    raise
                if not is_down:
                    _tell(error)
                self._choose_embedder("Try another endpoint or key, use the local model, or none?", "endpoint")

    def _choose_embedder(self, question: str, default: str) -> None:
        choice = _choose(question, default, *sorted({"local", "endpoint", "none"} - {default}))
        values = self._values()
        answers = ["", "none" if choice == "none" else "", ""]
        if choice == "endpoint":
            answers[0] = _ask(
                "Base URL, such as https://api.openai.com/v1",
                values.get(_ENDPOINT[0]) if "@" not in values.get(_ENDPOINT[0], "") else None,
            )
            answers[1] = _ask("Embedding model", values.get(_ENDPOINT[1]))
            # A key is only ever kept for the endpoint that it was given for.
            kept = values.get(_ENDPOINT[2], "") if answers[0] == values.get(_ENDPOINT[0], answers[0]) else ""
            answers[2] = _ask(
                f"API key (hidden; leave it empty {'to keep it' if kept else 'if there is none'})", kept, hidden=True
            )
        self._answers |= {
            name: answer for name, answer in zip(_ENDPOINT, answers, strict=True) if answer or name in values
        }

    def _probe(self) -> dict[str, Any]:
        embedder = open_embedder(self._settings())
        if embedder is None:
            return {"model": "none", "ready": True}
        with closing(embedder):
            return {"model": embedder.settings.model, "ready": True, "dimensions": len(embedder.embed([]).probe)}

    def _choose_project(self, connection: Connection) -> str:
        if known := projects.recognise(connection, self._workspace.origins()):
            return known
        folder_name = os.path.basename(self._workspace.root)
        if self._binding and (self._binding.has_memory or self._binding.project != folder_name):
            return self._binding.project
        name = projects.free_name(connection, folder_name, self._workspace.root)
        return ids.checked_name(_ask("Project id", name), "project") if self._asks else name

    def _save_settings(self) -> None:
        """Hosts do not pass process variables on reliably, so the file has to have them."""
        lacking = self._lacking()
        try:
            settings.save(self._profile.settings_file, lacking | self._answers)
        except OSError as error:
            raise JthError(f"Cannot write the settings file {self._profile.settings_file}: {error.strerror}.") from None
        if lacking:
            self._notes.append(f"Saved {', '.join(lacking)} from the environment to {self._profile.settings_file}.")
        saved = self._saved | lacking | self._answers
        for name, value in self._profile.overrides.items():
            if saved.get(name, "") != value:
                self._warnings.append(
                    f"{name} in this terminal differs from the settings file, which hooks may use instead."
                )


def _ask(question: str, default: str | None = None, *, hidden: bool = False) -> str:
    return str(click.prompt(question, default=default, hide_input=hidden, show_default=not hidden, err=True)).strip()


def _choose(question: str, *choices: str) -> str:
    return str(click.prompt(question, type=click.Choice(choices, False), default=choices[0], err=True))


def _tell(error: Exception) -> None:
    click.secho(printable(str(error)), fg="red", err=True)
