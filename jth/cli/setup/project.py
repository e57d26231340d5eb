"""Connecting a project: its id, its record and its hosts, once the database and the embedder work."""

import os
import sys
from contextlib import closing
from typing import Any

import msgspec

from jth import bindings, repository
from jth.cli.app import App
from jth.cli.setup import database, embedder
from jth.cli.setup.draft import Draft
from jth.cli.setup.prompts import ask, confirm
from jth.db import status
from jth.db.connection import Connection
from jth.hosts import NAMES
from jth.hosts.installation import Installation, default_hosts
from jth.memo import ids, projects
from jth.memo.store import Store
from jth.profile import Profile, default_file
from jth.resident import client


class Setup:
    def __init__(self, app: App, *, asks: bool) -> None:
        self._app = app
        profile, self._binding = app.located
        self._asks = asks and sys.stdin.isatty()
        is_named = app.folder != os.curdir
        self._workspace = repository.workspace(
            self._binding.root if self._binding and not is_named else app.folder, exact=is_named or bool(self._binding)
        )
        if self._binding and self._binding.root != self._workspace.root:
            self._binding = None
        if not self._binding and (moved := self._before_a_move(profile)):
            self._binding = moved
            if profile.settings_file == default_file():
                profile = Profile(moved.settings_file)
        self._draft = Draft(profile)

    def run(
        self, project: str | None, businesses: list[str], hosts: list[str], choices: dict[str, str]
    ) -> dict[str, Any]:
        draft = self._draft
        draft.leave_shared_file_alone(self._workspace.root)
        profile = draft.profile
        project = project and ids.checked_name(project, "project")
        businesses = [ids.checked_name(business, "business") for business in businesses]
        earlier = self._binding.choices if self._binding else {}
        choices |= {"memory": "yes", "flow": earlier.get("flow", "yes")}
        hosts = hosts or [host for host in NAMES if earlier.get(host) == "installed"] or default_hosts()
        planned = bindings.Binding(self._workspace.root, "", [], profile.settings_file, None, None, earlier | choices)
        Installation(profile, planned, self._app.folder).check(hosts)

        database.set_up(draft, asks=self._asks)
        embedder_state = embedder.set_up(draft, asks=self._asks)
        with closing(Store(draft.parsed())) as store:
            with store.database.connection() as connection:
                project = project or self._choose_project(connection)
            if self._asks and "codex" in hosts and "trust" not in earlier | choices:
                choices["trust"] = (
                    "yes" if confirm("Have Codex trust this project and jth's hooks?", default=True) else "no"
                )
            draft.save()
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
            profile.settings_file,
            self._workspace.checkout_file,
            checkout,
            earlier,
        )

        installation = Installation(profile, binding, binding.root)
        outcome = installation.install(hosts, choices)
        if (worktree := Installation(profile, binding, self._app.folder)).is_worktree:
            outcome.changed += worktree.install(hosts, choices).changed
        client.wake(profile)  # whatever waited for this database or model can go ahead
        return {
            "project": project,
            "business_ids": businesses,
            "root": binding.root,
            "settings_file": profile.settings_file,
            "database": status.describe(draft.parsed()),
            "embedder": embedder_state,
            "hosts": msgspec.to_builtins([installation.status(host) for host in hosts]),
            "changed": outcome.changed,
            "notes": draft.notes + outcome.notes,
            "warnings": draft.warnings + outcome.warnings,
            "next": f"Start `{'` or `'.join(hosts)}` here and state a rule; `jth memo list` then shows it.",
        }

    def _before_a_move(self, profile: Profile) -> bindings.Binding | None:
        """This checkout's earlier record, under a folder that is gone."""
        token = self._workspace.checkout_file and bindings.checkout_token(self._workspace.checkout_file)
        if not token or self._workspace.root != self._workspace.top:
            return None
        known = (each for each in bindings.every(profile.data_dir) if each.checkout == token)
        return next(
            (
                each
                for each in known
                if each.checkout_file == os.path.join(each.root, ".git", bindings.CHECKOUT_FILE)
                and not os.path.exists(each.root)
            ),
            None,
        )

    def _choose_project(self, connection: Connection) -> str:
        if known := projects.recognise(connection, self._workspace.origins()):
            return known
        folder_name = os.path.basename(self._workspace.root)
        if self._binding and (self._binding.has_memory or self._binding.project != folder_name):
            return self._binding.project
        name = projects.free_name(connection, folder_name, self._workspace.root)
        return ids.checked_name(ask("Project id", name), "project") if self._asks else name
