"""Finding a project's notes, and leaving out what must not be read."""

import os
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from jth import files, repository
from jth.errors import InputError

_FILES = ("agents.md", "claude.md", "memory.md", ".cursorrules")
_FOLDERS = (".cursor", ".claude", ".codex", "memory", ".memory")
_SUFFIXES = (".md", ".markdown", ".mdc", ".txt")
_IGNORE_FILES = (".contextignored", ".contextignore")
_MAX_BYTES = 8 << 20


def find(root: Path, named: list[Path], *, with_ignored: bool) -> tuple[list[Path], dict[Path, str]]:
    """The files to read, and why each other one is skipped."""
    if missing := [path for path in named if not os.path.lexists(path)]:
        raise InputError(f"There is no {missing[0]}.")
    starts = named or sorted(path for path in root.iterdir() if path.name.lower() in _FILES + _FOLDERS)
    patterns = b"\n".join(files.read(str(root / name)) or b"" for name in _IGNORE_FILES if (root / name).is_file())
    unwanted = GitIgnoreSpec.from_lines(
        line.removeprefix("\ufeff") for line in patterns.decode(errors="replace").splitlines()
    )
    # A link may stay inside the project, or inside a folder outside it that the person named.
    bounds = {
        path: root if start.is_relative_to(root) else start.resolve() for start in starts for path in _walk(start, root)
    }
    inside = {
        path: [each.relative_to(root) for each in (path, path.resolve()) if each.is_relative_to(root)]
        for path in bounds
    }
    ignored = (
        set() if with_ignored else repository.ignored(str(root), [str(each[-1]) for each in inside.values() if each])
    )
    skipped = {}
    for path, bound in bounds.items():
        if not path.resolve().is_relative_to(bound):
            skipped[path] = "it is a link that leaves the project"
        elif any(unwanted.match_file(each) for each in inside[path]):
            skipped[path] = "it is listed in .contextignored"
        elif ignored.intersection(map(str, inside[path])):
            skipped[path] = "git ignores it; --ignored reads it anyway"
        elif not path.is_file() or path.stat().st_size > _MAX_BYTES:
            skipped[path] = "it is not a regular file of at most 8 MiB"
    return [path for path in bounds if path not in skipped], skipped


def _walk(start: Path, root: Path) -> Iterator[Path]:
    leaves = start.is_relative_to(root) and not start.resolve().is_relative_to(root)
    if leaves or not start.is_dir():
        yield start
        return
    for folder, subfolders, names in os.walk(start):
        is_foreign = [os.path.lexists(os.path.join(folder, name, ".git")) for name in subfolders]
        subfolders[:] = sorted(
            name
            for name, foreign in zip(subfolders, is_foreign, strict=True)
            if not (foreign or name in (".git", "node_modules", "jth-memo", "jth-flow"))
        )
        yield from (Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES))
