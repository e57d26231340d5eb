"""The record of connected projects: which folder is which project, under which settings.

It lives in the data folder, so that nothing which arrives with a clone can write to it.
"""

import json
import os

from jth import files
from jth.errors import InputError

# A random token inside `.git`. It moves with its checkout, and no clone inherits it.
CHECKOUT_FILE = "jth-checkout"


class Binding:
    """A plain class, because importing `dataclasses` would double the hook's time."""

    def __init__(
        self,
        root: str,
        project: str,
        businesses: list[str],
        settings_file: str,
        checkout_file: str | None,
        checkout: str | None,
        choices: dict[str, str],
    ) -> None:
        self.root = root
        self.project = project
        self.businesses = businesses
        self.settings_file = settings_file
        self.checkout_file = checkout_file
        self.checkout = checkout
        self.choices = choices
        # Where the project lies for whoever looked it up: its root, or the same in a linked worktree.
        self.folder = root

    @property
    def has_memory(self) -> bool:
        """False where only `jth flow install` has run, so that no database has confirmed the project's id."""
        return self.choices.get("memory") != "no"

    @property
    def has_flow(self) -> bool:
        return self.choices.get("flow") == "yes"

    def is_current(self) -> bool:
        """False once another repository has taken this folder's place."""
        return self.checkout_file is None or checkout_token(self.checkout_file) == self.checkout

    def save(self, data_dir: str) -> None:
        path = _path(data_dir, self.root)
        files.private_dir(os.path.dirname(path))
        fields = {name: value for name, value in vars(self).items() if name != "folder"}
        files.write_durably(path, json.dumps(fields, indent=2).encode())


def checkout_token(path: str) -> str | None:
    return (files.read(path) or b"").decode().strip() or None


def find(data_dir: str, folder: str) -> Binding | None:
    """The project that a folder belongs to: through its parents, and through linked worktrees."""
    folder, below = os.path.realpath(folder), ""
    while True:
        if binding := at(data_dir, folder):
            return binding
        if main := main_checkout(folder):
            if binding := find(data_dir, os.path.join(main, below)):
                binding.folder = os.path.normpath(os.path.join(folder, os.path.relpath(binding.root, main)))
            return binding
        parent, name = os.path.split(folder)
        # A repository of its own is not part of the project around it.
        if not name or os.path.isdir(os.path.join(folder, ".git")):
            return None
        folder, below = parent, os.path.join(name, below)


def at(data_dir: str, root: str) -> Binding | None:
    binding = _load(_path(data_dir, root))
    return binding if binding and binding.is_current() else None


def every(data_dir: str) -> list[Binding]:
    folder = os.path.join(data_dir, "projects")
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    loaded = (_load(os.path.join(folder, name)) for name in names if name.endswith(".json"))
    return [binding for binding in loaded if binding]


def main_checkout(folder: str) -> str | None:
    """The checkout that `folder` is a linked worktree of, if that checkout says so too."""
    link = os.path.join(folder, ".git")
    if not os.path.isfile(link):
        return None
    admin = _pointer(link)
    if _pointer(os.path.join(admin, "gitdir")) != link:
        return None
    main, name = os.path.split(_pointer(os.path.join(admin, "commondir")))
    return main if name == ".git" else None


def _pointer(path: str) -> str:
    target = os.fsdecode(files.read(path) or b"").removeprefix("gitdir:").strip()
    return os.path.realpath(os.path.join(os.path.dirname(path), target))


def _path(data_dir: str, root: str) -> str:
    return os.path.join(data_dir, "projects", f"{files.digest(root)}.json")


def _load(path: str) -> Binding | None:
    content = files.read(path)
    try:
        return Binding(**json.loads(content)) if content else None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Remove it and run `jth init`.") from error
