"""Launching the resident process: bind its socket, fork, and only then load the library.

Callers can connect as soon as the launcher exits, and a bad setting reaches them as its error.
"""

import os
import socket
import sys

from jth import files, settings
from jth.errors import JthError
from jth.profile import Profile
from jth.resident import client, control


def main(settings_file: str) -> None:
    os.umask(0o077)
    profile = Profile(settings_file)
    path = client.socket_path(profile)
    loaded = settings.load(profile)
    folder = files.private_dir(os.path.dirname(path))
    # A caller shows the last line only if it then finds no socket. One from an earlier release looks for another name.
    print("jth or its settings have changed. Try again, and if that fails, restart this session.", file=sys.stderr)
    with control.sockets_locked(folder):
        if rival := client.connect(path):
            rival.close()
            return
        files.remove(path)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(path)
        listener.listen(128)
    if os.fork():
        os._exit(0)
    os.chdir("/")
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)

    from jth.resident.server import Resident

    Resident(loaded, listener, path).run()


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except (JthError, OSError) as error:
        sys.exit(str(error))
