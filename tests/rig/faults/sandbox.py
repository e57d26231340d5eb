"""Namespaces in which the harness sees no process, network or disk but its own. They vanish with it."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

UNSHARE = [
    "unshare",
    *["--map-current-user", "--keep-caps"] * (os.geteuid() != 0),
    *["--mount", "--ipc", "--net", "--pid", "--mount-proc", "--kill-child"],
]
_DISK_BYTES = 4 << 30


def is_available():
    return bool(shutil.which("unshare")) and not subprocess.call(
        [*UNSHARE, "ip", "link", "set", "lo", "up"], stderr=subprocess.DEVNULL
    )


def enter(root):
    """Put a disk of its own on `root`. Returns in a child, while the namespace's first process reaps orphans."""
    if os.getpid() != 1:
        sys.exit("The harness kills what it sees, so it runs only in namespaces of its own. Use scripts/faults.py.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for folder, mode in ((root, "755"), ("/dev/shm", "1777")):
        mount_disk(folder, mode)
    if harness := os.fork():
        while (ended := os.wait())[0] != harness:
            pass
        os._exit(1 if ended[1] else 0)


def mount_disk(folder, mode="755"):
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK_BYTES},mode={mode}", "jth", folder], check=True)


@contextmanager
def full_disk(root):
    """Shrink the disk first, so that filling it takes little memory."""
    _resize(root, shutil.disk_usage(root).used + (64 << 20))
    with open(root / "ballast", "wb", buffering=0) as ballast:
        os.unlink(ballast.name)
        try:
            while True:
                ballast.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        yield
    _resize(root, _DISK_BYTES)


def _resize(root, size):
    subprocess.run(["mount", "--options-mode=ignore", "-o", f"remount,size={size}", root], check=True)


def processes():
    """Each live process but the harness, with its command line."""
    found = {}
    for process in psutil.process_iter():
        with suppress(psutil.NoSuchProcess):
            if process.pid not in (1, os.getpid()) and (command := " ".join(process.cmdline()).strip()):
                found[process] = command
    return found
