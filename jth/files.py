"""Private folders and durable files. On the hook's path, so it imports next to nothing."""

import io
import os
from _blake2 import blake2b  # hashlib's own, without the OpenSSL that hashlib loads first

from jth.errors import JthError

# sun_path holds 104 bytes on macOS and 108 on Linux.
_SOCKET_PATH_BYTES = 100
_SOCKET_NAME_BYTES = 24


def digest(*parts: object) -> str:
    """A short, stable name for plain values."""
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def read(path: str) -> bytes | None:
    """The file's bytes, or None where there is no such file."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def private_dir(path: str) -> str:
    """Make a folder and its missing parents, each 0700. Folders that exist are left as they are."""
    if not os.path.isdir(path):
        private_dir(os.path.dirname(path))
        os.makedirs(path, 0o700, exist_ok=True)
    return path


class replacing:  # noqa: N801  (used like `open`; contextlib is too slow an import for the hook)
    """A file that takes a path's place in one step that survives a power cut. A link is written through."""

    def __init__(self, path: str, mode: int = 0o600) -> None:
        self._path = os.path.realpath(path)
        if os.path.exists(self._path) and not os.path.isfile(self._path):
            raise JthError(f"{path} is not a regular file.")
        self._draft = f"{self._path}.{os.urandom(4).hex()}.tmp"
        self._mode = mode

    def __enter__(self) -> io.BufferedWriter:
        self._file = open(os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, self._mode), "wb")
        return self._file

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            with self._file:
                if failure:
                    return
                self._file.flush()
                os.fsync(self._file.fileno())
            os.replace(self._draft, self._path)
        finally:
            remove(self._draft)
        folder = os.open(os.path.dirname(self._path), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_durably(path: str, content: bytes, mode: int = 0o600) -> None:
    with replacing(path, mode) as file:
        file.write(content)


def touch(path: str) -> None:
    private_dir(os.path.dirname(path))
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    os.utime(path)


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        return


def socket_dir(preferred: str) -> str:
    """`preferred`, or a stand-in for it where a socket's path would be too long or misread."""
    too_long = len(os.fsencode(preferred)) + _SOCKET_NAME_BYTES > _SOCKET_PATH_BYTES
    if too_long or "," in preferred or '"' in preferred:
        # Not TMPDIR: a host and a terminal often disagree about it.
        return f"/tmp/jth-{os.geteuid()}-{digest(preferred)}"
    return preferred


def require_private(folder: str, owner: int) -> None:
    """Refuse a socket folder that someone else could use or could have planted."""
    status = os.lstat(folder)
    if status.st_uid != owner or status.st_mode & 0o077:
        raise JthError(f"{folder} must be a folder of user {owner} with mode 0700. Remove it and try again.")
