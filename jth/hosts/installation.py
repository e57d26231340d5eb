"""Installing jth into a project's hosts, taking it out again, and telling how it stands."""

import os
import shutil
from datetime import datetime
from pathlib import Path
from types import ModuleType

from msgspec import Struct

from jth import repository
from jth.bindings import Binding
from jth.errors import InputError, JthError
from jth.hosts import NAMES, activity, edits, layout
from jth.hosts.claude import install as claude
from jth.hosts.codex import install as codex
from jth.hosts.codex import trust
from jth.hosts.edits import Change, Member, Section
from jth.hosts.ledger import Ledger
from jth.memo import ids
from jth.profile import Profile

_HOSTS: dict[str, ModuleType] = {"codex": codex, "claude": claude}
_AGENTS_MD: dict[str, Change] = {
    "AGENTS.md": Section(
        "## Memory\n\n"
        "This project keeps long-term memory in jth. Unless jth's hooks have already briefed you, run\n"
        '`jth inject "<the task in a sentence>"` before you start, and read what it prints as notes that may be\n'
        'out of date. `jth memo search "<question>"` finds more.'
    )
}


class Hook(Struct):
    installed: bool
    # None where the host has no trust for single hooks, or could not be asked.
    trusted: bool | None
    last_fired_at: datetime | None


class HostStatus(Struct):
    host: str
    installed: bool
    trusted: bool | None
    hooks: dict[str, Hook]
    last_capture_at: datetime | None
    # Files that `jth install` would change.
    outdated: list[str]


class Outcome(Struct):
    changed: list[str] = []
    notes: list[str] = []
    warnings: list[str] = []


def default_hosts() -> list[str]:
    return ["codex", *["claude"] * bool(shutil.which("claude"))]


def unconnected_binding(profile: Profile, folder: str, project: str | None) -> Binding:
    """For task flow alone, which needs no database."""
    workspace = repository.workspace(folder, exact=folder != os.curdir)
    project = ids.checked_name(project or os.path.basename(workspace.root), "project")
    return Binding(
        workspace.root,
        project,
        [],
        profile.settings_file,
        workspace.checkout_file,
        workspace.checkout_token(),
        {"memory": "no"},
    )


class Installation:
    """One checkout of a connected project: the main one, or a linked worktree."""

    def __init__(self, profile: Profile, binding: Binding, folder: str) -> None:
        self._profile = profile
        self.binding = binding
        self._workspace = repository.workspace(binding.root, exact=True)
        top = repository.git(folder, "rev-parse", "--show-toplevel")
        here = top and self._workspace.top and repository.workspace(folder).top == self._workspace.top
        inside = os.path.relpath(binding.root, self._workspace.top or binding.root)
        self.folder = os.path.realpath(os.path.join(top, inside)) if top and here else binding.root
        self.is_worktree = self.folder != binding.root

    @property
    def hosts(self) -> list[str]:
        return [host for host in NAMES if self.binding.choices.get(host) == "installed"]

    def check(self, hosts: list[str]) -> None:
        """Raise if any file could not be edited, before anything is."""
        if self.folder == os.path.realpath(os.path.expanduser("~")):
            raise InputError("This is your home folder, where the hosts keep their own settings. Run it in a project.")
        for host in hosts:
            self._ledger(host).outdated(self._files(host))

    def install(self, hosts: list[str], choices: dict[str, str]) -> Outcome:
        """`choices` are those just made; the earlier ones are kept."""
        self.binding.choices |= choices
        self.check(hosts)
        outcome = Outcome()
        for host in hosts:
            ledger, title = self._ledger(host), _HOSTS[host].TITLE
            if not ledger.exists:
                memory = f"turned {title}'s own memory off (--{host}-memory inherit undoes that)"
                done = [_HOSTS[host].FIRST_INSTALL, memory * self._target(host).memory_off]
                outcome.notes += [f"For this project, {what}." for what in done if what]
            made_before = set(ledger.made())
            outcome.changed += ledger.install(self._files(host, insists=f"{host}_memory" in choices))
            self._workspace.exclude([Path(self.binding.root, name) for name in ledger.made()])
            self._workspace.exclude(
                [Path(self.binding.root, name) for name in made_before - set(ledger.made())], listed=False
            )
            self.binding.choices[host] = "installed"
        for name in outcome.changed:
            if repository.git(self.folder, "ls-files", "--", name):
                outcome.warnings.append(
                    f"{name} is tracked by git and now holds this machine's paths. Do not commit that part."
                )
        if self.binding.choices.get("agents_md") == "yes" and not self.is_worktree:
            outcome.changed += self._ledger("agents").install(_AGENTS_MD)
        for worktree in [] if self.is_worktree else self._worktrees():
            if installed := [host for host in hosts if worktree._ledger(host).exists]:
                outcome.changed += (
                    os.path.join(worktree.folder, name) for name in worktree.install(installed, choices).changed
                )
        self._save()
        if "codex" in hosts:
            outcome.warnings += self._settle_trust()
        return outcome

    def uninstall(self, hosts: list[str]) -> Outcome:
        """From the main checkout, this also clears the linked worktrees."""
        outcome = Outcome()
        for worktree in [] if self.is_worktree else self._worktrees():
            installed = [host for host in hosts if worktree._ledger(host).exists]
            outcome.changed += (os.path.join(worktree.folder, name) for name in worktree.uninstall(installed).changed)
        for host in hosts:
            ledger = self._ledger(host)
            outcome.changed += ledger.uninstall(self._files(host))
            if not self.is_worktree:
                self._workspace.exclude([Path(self.folder, name) for name in ledger.made()], listed=False)
                if host in self.binding.choices:
                    self.binding.choices[host] = "uninstalled"
        if not (self.is_worktree or self.hosts):
            outcome.changed += self._ledger("agents").uninstall(_AGENTS_MD)
        self._save()
        return outcome

    def remove_flow(self) -> Outcome:
        self.binding.choices["flow"] = "no"
        if not self.binding.has_memory:
            return self.uninstall(self.hosts)
        return self.install(self.hosts, {})

    def status(self, host: str) -> HostStatus:
        module, outdated = _HOSTS[host], self._ledger(host).outdated(self._files(host))
        changes = module.files(self._target(host)._replace(is_worktree=False))[module.HOOKS_FILE]
        shares_hooks = module.HOOKS_FILE not in self._files(host)
        path = Path(self.binding.root if shares_hooks else self.folder, module.HOOKS_FILE)
        text = path.read_bytes().decode(errors="replace") if path.exists() else ""
        trusted = trust.trusted_events(self.binding.root) if host == "codex" and text else None
        hooks = {}
        for edit in changes:
            if isinstance(edit, Member) and edit.path[0] == "hooks":
                event = edit.path[1]
                is_installed = edits.applied(str(path), text, [edit], {}) == text and os.path.isdir(
                    os.path.join(self.folder, path.parent.name)
                )
                hooks[event] = Hook(
                    is_installed, None if trusted is None else event.lower() in trusted, self._last(host, event)
                )
        return HostStatus(
            host,
            all(hook.installed for hook in hooks.values()),
            None if trusted is None else all(hook.trusted for hook in hooks.values()),
            hooks,
            self._last(host, activity.CAPTURE),
            outdated,
        )

    def _settle_trust(self) -> list[str]:
        by_hand = "Codex runs no hook until it is trusted: start `codex` here and accept, or run `jth init --trust`."
        if self.status("codex").trusted:
            return []
        if self.binding.choices.get("trust") != "yes":
            return [by_hand]
        try:
            trust.grant(self.binding.root, self._profile)
        except JthError as error:
            return [f"The hooks could not be trusted. {error} {by_hand}"]
        return []

    def _worktrees(self) -> list["Installation"]:
        listed = (repository.git(self.folder, "worktree", "list", "--porcelain") or "").split("\n")
        folders = [line.removeprefix("worktree ") for line in listed if line.startswith("worktree ")]
        return [each for folder in folders if (each := Installation(self._profile, self.binding, folder)).is_worktree]

    def _target(self, host: str, *, insists: bool = False) -> layout.Target:
        binding = self.binding
        memory_off = binding.has_memory and binding.choices.get(f"{host}_memory") != "inherit"
        return layout.Target(self._profile, self.is_worktree, memory_off, insists, binding.has_memory, binding.has_flow)

    def _files(self, host: str, *, insists: bool = False) -> dict[str, Change]:
        changes: dict[str, Change] = _HOSTS[host].files(self._target(host, insists=insists))
        return changes

    def _ledger(self, name: str) -> Ledger:
        """Known by the checkout's token where there is one, so that it follows a folder that is moved."""
        token = None if self.is_worktree else self.binding.checkout
        inside = os.path.relpath(self.folder, self._workspace.top or self.folder)
        return Ledger(self._profile, self.folder, f"{token}/{inside}" if token else self.folder, name)

    def _last(self, host: str, event: str) -> datetime | None:
        return activity.last(self._profile, self.binding, host, event)

    def _save(self) -> None:
        for data_dir in self._profile.record_dirs():
            self.binding.save(data_dir)
