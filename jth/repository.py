"""What git says about a folder, and how a checkout is recognised again."""

import os
import re
import socket
import subprocess
import uuid
from pathlib import Path
from typing import NamedTuple

from jth import bindings, files

_REMOTE = re.compile(r"(?:[a-z+]+://(?:.*@)?|[^/]*@|(?=[^/]{2,}:))([^/:@]+)(?::\d+(?=/))?[:/]+([^?#]*).*", re.I | re.S)


class Workspace(NamedTuple):
    """A folder to connect, in its main checkout."""

    root: str
    # The repository's top and its shared git folder; None outside git.
    top: str | None
    git_dir: str | None

    @property
    def checkout_file(self) -> str | None:
        return self.git_dir and os.path.join(self.git_dir, bindings.CHECKOUT_FILE)

    def checkout_token(self) -> str | None:
        """This checkout's token, which is made on first use."""
        if not self.checkout_file:
            return None
        if not bindings.checkout_token(self.checkout_file):
            files.write_durably(self.checkout_file, f"{uuid.uuid4()}\n".encode(), 0o644)
        return bindings.checkout_token(self.checkout_file)

    def origins(self, *, for_recording: bool = False) -> list[str]:
        """The names that the database may know this project by, the most specific first."""
        if not (self.top and self.checkout_file):
            # An inode outlives a move, but is also reused: it counts only with jth's own files in the folder.
            was_connected = any(Path(self.root).glob(".*/skills/jth-memo"))
            names = [self.root, *[f"inode {os.stat(self.root).st_ino}"] * (was_connected or for_recording)]
            return [f"folder:{socket.gethostname()}:{name}" for name in names]
        token = bindings.checkout_token(self.checkout_file)
        origins = [token and f"checkout:{token}", self._remote()]
        inside = os.path.relpath(self.root, self.top)
        return [origin if inside == "." else f"{origin}#{inside}" for origin in origins if origin]

    def exclude(self, paths: list[Path], *, listed: bool = True) -> None:
        """List files in git's own ignore file, which no clone sees, or take them off it."""
        if not (self.top and self.git_dir and paths):
            return
        file = Path(self.git_dir, "info", "exclude")
        content = files.read(str(file)) or b""
        for path in paths:
            line = os.fsencode(re.sub(r"([*?\[\\])", r"\\\1", f"/{path.relative_to(self.top)}")) + b"\n"
            if not listed:
                content = b"".join(other for other in content.splitlines(keepends=True) if other != line)
            elif line.strip() not in content.splitlines():
                content += (b"\n" if content and not content.endswith(b"\n") else b"") + line
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content)

    def _remote(self) -> str | None:
        names = (git(self.root, "remote") or "").split()
        url = names and git(self.root, "remote", "get-url", "origin" if "origin" in names else names[0])
        if not url:
            return None
        if not url.startswith("file://") and (found := _REMOTE.fullmatch(url)):
            return f"remote:{found[1]}/{found[2].rstrip('/').removesuffix('.git')}".lower()
        # A clone of a checkout on this machine is the same project as that checkout.
        source = os.path.realpath(os.path.join(self.top or "", url.removeprefix("file://")))
        token = bindings.checkout_token(os.path.join(source, ".git", bindings.CHECKOUT_FILE))
        return f"checkout:{token}" if token else f"remote:{source.removesuffix('/.git')}"


def workspace(folder: str, *, exact: bool = False) -> Workspace:
    """The repository around a folder or, with `exact`, that very folder."""
    folder = os.path.realpath(folder)
    found = git(folder, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
    if not found:
        return Workspace(folder, None, None)
    top, git_dir = map(os.path.realpath, found.split("\n"))
    main = bindings.main_checkout(top) or top
    root = os.path.normpath(os.path.join(main, os.path.relpath(folder, top))) if exact else main
    return Workspace(root, main, git_dir)


def head(folder: str) -> tuple[str | None, str | None]:
    """The branch and the commit. Either is None where there is none."""
    branch = git(folder, "symbolic-ref", "--quiet", "HEAD")
    return branch and branch.removeprefix("refs/heads/"), git(folder, "rev-parse", "--quiet", "--verify", "HEAD")


def ignored(folder: str, paths: list[str]) -> set[str]:
    """Those of these relative paths that git ignores."""
    found = git(folder, "check-ignore", "--stdin", "-z", stdin="\0".join(paths)) if paths else None
    return set((found or "").split("\0")) - {""}


def git(folder: str, *arguments: str, stdin: str = "") -> str | None:
    """Git's output, or None where it fails or is not installed."""
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, input=os.fsencode(stdin))
    except FileNotFoundError:
        return None
    return None if done.returncode else os.fsdecode(done.stdout).rstrip("\n")
