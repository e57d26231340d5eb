"""Writing a set of changes into a folder, with a record that lets them be taken back."""

import os
import stat
from contextlib import suppress
from pathlib import Path

import msgspec

from jth import files, repository
from jth.errors import InputError
from jth.hosts import edits
from jth.hosts.edits import Change
from jth.profile import Profile


class _File(msgspec.Struct):
    # The backup: the text before jth first touched it, or None if jth made the file.
    original: str | None
    previous: edits.Previous = {}
    # A digest of what jth last wrote; empty once someone else's edit has come between.
    written: str = ""
    # Whether the whole file is jth's.
    is_own: bool = False


class _Record(msgspec.Struct):
    folder: str
    files: dict[str, _File] = {}
    made_folders: list[str] = []


class Ledger:
    """What jth has changed in one folder for one host."""

    def __init__(self, profile: Profile, folder: str, identity: str, name: str) -> None:
        self._folder = Path(folder)
        self._path = profile.path("installs", f"{files.digest(identity)}.{name}.json")
        stored = files.read(self._path)
        self.exists = stored is not None
        self._record = msgspec.json.decode(stored, type=_Record) if stored else _Record(folder)

    def outdated(self, changes: dict[str, Change]) -> list[str]:
        """The files that installing would change. Raises if one of them cannot be edited."""
        return [name for name, (before, after, _) in self._plan(changes).items() if before != after]

    def install(self, changes: dict[str, Change]) -> list[str]:
        """Make the changes, and return the files that did change."""
        plan = self._plan(changes)
        for name, (before, after, entry) in plan.items():
            is_untouched = name not in self._record.files or entry.written == files.digest(before)
            entry.written = files.digest(after) if is_untouched else ""
            self._record.files[name] = entry
            missing = [str(parent) for parent in Path(name).parents if not (self._folder / parent).exists()]
            self._record.made_folders = sorted({*self._record.made_folders, *missing}, reverse=True)
        unwanted = [name for name, entry in self._record.files.items() if name not in changes and entry.is_own]
        self._take_back(dict.fromkeys(unwanted, ""))
        self._record.files = {name: entry for name, entry in self._record.files.items() if name not in unwanted}
        files.private_dir(os.path.dirname(self._path))
        files.write_durably(self._path, msgspec.json.encode(self._record))  # the backup comes first
        for name, (before, after, _) in plan.items():
            if before != after:
                self._write(name, after)
        return [name for name, (before, after, _) in plan.items() if before != after] + unwanted

    def uninstall(self, changes: dict[str, Change]) -> list[str]:
        restored = self._take_back({name: "" for name, entry in self._record.files.items() if entry.is_own} | changes)
        files.remove(self._path)
        return restored

    def _take_back(self, changes: dict[str, Change]) -> list[str]:
        """Put each file back as it was or, where others have edited it since, take out only jth's part."""
        restored: dict[str, str | None] = {}
        for name, change in changes.items():
            text, entry = self._read(name), self._record.files.get(name, _File(None))
            if text is None or (isinstance(change, str) and name not in self._record.files and text != change):
                continue
            if entry.written == files.digest(text) or isinstance(change, str):
                after = entry.original
            else:
                after = edits.undone(str(self._folder / name), text, change, entry.previous)
                if after != text and not after.strip():  # nothing is left but what jth wrote
                    after = None
            if after != text:
                restored[name] = after
        for name, after in restored.items():
            self._write(name, after)
        for folder in self._record.made_folders:
            with suppress(OSError):  # someone has put something else in it
                (self._folder / folder).rmdir()
        return list(restored)

    def made(self) -> list[str]:
        return [name for name, entry in self._record.files.items() if entry.original is None]

    def _plan(self, changes: dict[str, Change]) -> dict[str, tuple[str | None, str, _File]]:
        plan = {}
        for name, change in changes.items():
            before, label = self._read(name), str(self._folder / name)
            if known := self._record.files.get(name):
                entry = _File(known.original, dict(known.previous) if before else {}, known.written)
            else:
                # A copied folder already holds jth's part, which is no part of the original.
                is_copy = before is not None and (before == change or "JTH_CONFIG_DIR" in before)
                entry = _File((edits.undone(label, before or "", change, {}) or None) if is_copy else before)
                if is_copy and isinstance(change, list):
                    entry.previous = {
                        f"{'.'.join(edit.path)}: {edit.value}": [] for edit in change if isinstance(edit.value, str)
                    }
            entry.is_own = isinstance(change, str)
            plan[name] = before, edits.applied(label, before, change, entry.previous), entry
        return plan

    def _read(self, name: str) -> str | None:
        path = self._folder / name
        for part in (Path(name), *Path(name).parents):
            leads_out = not (self._folder / part).resolve().is_relative_to(self._folder)
            if leads_out and (repository.git(str(self._folder), "ls-files", "--", str(part)) or "") == str(part):
                raise InputError(
                    f"{self._folder / part} came with the repository and links out of it. jth will not write there."
                )
        try:
            content = files.read(str(path))
            return None if content is None else content.decode()
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8. Save it as UTF-8; it was left as it is.") from None

    def _write(self, name: str, text: str | None) -> None:
        path = self._folder / name
        if text is None:
            path.unlink()
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_durably(str(path), text.encode(), stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644)
