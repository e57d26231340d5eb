"""Finding and stopping the resident processes of a data folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jth.errors import JthError
from jth.profile import Profile
from jth.resident import client

_STOP_SECONDS = 15


def running(profile: Profile) -> int:
    connections = [connection for path in _sockets(profile) if (connection := client.connect(str(path)))]
    for connection in connections:
        connection.close()
    return len(connections)


def stop_all(profile: Profile) -> int:
    """Under any settings, since each of them would start the database again. Returns how many there were."""
    stopped = 0
    remove_dead_sockets(profile)
    for path in _sockets(profile):
        if not (connection := client.connect(str(path))):
            continue
        try:
            connection.settimeout(_STOP_SECONDS)
            with suppress(ConnectionError):
                client.exchange(connection, {"method": "stop"})  # the reply is its exit
        except TimeoutError:
            raise JthError(
                f"The resident process on {path} does not answer. Ending it by a signal loses nothing."
            ) from None
        finally:
            connection.close()
        stopped += 1
    return stopped


def remove_dead_sockets(profile: Profile) -> None:
    """A killed process leaves its socket, and none will take that name again once the settings have changed."""
    with suppress(FileNotFoundError), sockets_locked(client.socket_folder(profile)):
        for path in _sockets(profile):
            if connection := client.connect(str(path)):
                connection.close()
            else:
                path.unlink(missing_ok=True)


@contextmanager
def sockets_locked(folder: str) -> Iterator[None]:
    """Held from binding a socket until it listens, since it looks dead in between."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _sockets(profile: Profile) -> list[Path]:
    return sorted(Path(client.socket_folder(profile)).glob(f"*{client.SOCKET_SUFFIX}"))
