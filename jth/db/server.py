"""Starting, finding and stopping the PostgreSQL server of a local cluster."""

import os
import pwd
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import psutil

from jth import files, logs
from jth.db.cluster import SUPERUSER, Cluster
from jth.errors import DatabaseError
from jth.settings import Settings

if TYPE_CHECKING:
    from filelock import BaseFileLock

DATABASE = "jth"
LOOPBACK = "127.0.0.1"
# In the cluster's folder, while there is a viewer account: the TCP port to listen on.
PORT_FILE = "jth_viewer_port"
_WAIT_SECONDS = 60
# Backends of a killed server hold on to its shared memory until they notice.
_OLD_BACKENDS = "pre-existing shared memory block"


class Postmaster(NamedTuple):
    """A live server, as its `postmaster.pid` describes it."""

    pid: int
    port: int
    socket_dir: str
    tcp_address: str
    status: str


class Server:
    def __init__(self, settings: Settings) -> None:
        self.cluster = Cluster(settings)
        self._profile = settings.profile
        self._is_users_own = settings.pg_data_dir is not None
        self.log = Path(settings.profile.path("logs", "postgres.log"))
        self._log_start = 0

    def ready(self, *, create: bool = False) -> dict[str, Any]:
        """Start the server if need be, and return the parameters that connect to jth's database."""
        if not (create or self.cluster.exists()):
            raise DatabaseError("There is no database yet. Run `jth init` (or `jth memo init` outside a project).")
        postmaster = self.postmaster()
        if not postmaster or postmaster.status != "ready":
            with self.lock:
                postmaster = self._start()
        host = postmaster.socket_dir or postmaster.tcp_address
        parameters = {"host": host, "port": postmaster.port, "user": SUPERUSER, "dbname": DATABASE}
        if self._is_users_own:
            parameters["user"] = self._own_superuser(parameters)
        if create:
            with self.lock:
                _create_database(parameters)
        return parameters

    def stop(self) -> bool:
        """Stop the server if jth started it. Returns whether it did."""
        if not self.cluster.exists():
            return False
        with self.lock:
            postmaster = self.postmaster()
            if not postmaster or postmaster.socket_dir != str(self.cluster.socket_dir):
                return False
            os.kill(postmaster.pid, signal.SIGINT)  # PostgreSQL's fast shutdown
            deadline = time.monotonic() + _WAIT_SECONDS
            while self._is_postmaster(postmaster.pid):
                if time.monotonic() > deadline:
                    raise DatabaseError(f"PostgreSQL (process {postmaster.pid}) does not stop. See {self.log}.")
                time.sleep(0.01)
            if self.cluster.socket_dir.is_dir() and not any(self.cluster.socket_dir.iterdir()):
                self.cluster.socket_dir.rmdir()
            return True

    def postmaster(self) -> Postmaster | None:
        content = os.fsdecode(files.read(str(self.cluster.data / "postmaster.pid")) or b"")
        pid, _, _, port, socket_dir, address, _, status, *_ = content.split("\n") + [""] * 8
        if not pid.isdigit() or not self._is_postmaster(int(pid)):
            return None
        return Postmaster(int(pid), int(port or 0), socket_dir, address, status.strip())

    def _is_postmaster(self, pid: int) -> bool:
        """After a crash or a reboot the file may name a zombie, or an unrelated process."""
        try:
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE or process.name() not in ("postgres", "postmaster"):
                return False
            try:
                return os.path.samefile(process.cwd(), self.cluster.data)
            except psutil.AccessDenied:  # root in a container may not look into another account's process
                return process.uids().real == self.cluster.data.stat().st_uid and not _is_backend(process)
        except (psutil.Error, OSError):
            return False

    @cached_property
    def lock(self) -> "BaseFileLock":
        """Held while the server is being started or stopped."""
        from filelock import FileLock

        return FileLock(os.path.join(files.private_dir(self._profile.path("run")), "postgres.lock"), mode=0o600)

    def _start(self) -> Postmaster:
        deadline = time.monotonic() + _WAIT_SECONDS
        child: subprocess.Popen[bytes] | None = None
        while time.monotonic() < deadline:
            postmaster = self.postmaster()
            if postmaster and postmaster.status == "ready":
                return postmaster
            if child and child.returncode is not None:
                if _OLD_BACKENDS not in (reason := self._last_failure()):
                    raise DatabaseError(f"PostgreSQL did not start: {reason}. See {self.log}.")
                child = None
                time.sleep(0.05)
            elif not postmaster and not child:
                child = self._spawn()
            time.sleep(0.003)
        raise DatabaseError(f"PostgreSQL was not ready within {_WAIT_SECONDS} s. See {self.log}.")

    def _spawn(self) -> "subprocess.Popen[bytes]":
        cluster = self.cluster
        cluster.prepare()
        if not cluster.exists():
            cluster.create()
        for stale in (cluster.data / "postmaster.pid", *cluster.socket_dir.glob(".s.PGSQL.*.lock")):
            self._disown(stale)
        settings = {
            "listen_addresses": "",
            "unix_socket_directories": f'"{cluster.socket_dir}"',
            # By default the log quotes failing statements and rows, which erasing could not reach.
            "log_min_error_statement": "panic",
            "log_error_verbosity": "terse",
            "log_checkpoints": "off",
        }
        if sys.platform == "linux":  # after a crash, flushing each file on its own would outlast a hook
            settings["recovery_init_sync_method"] = "syncfs"
        if port := self._viewer_port():
            settings |= {"listen_addresses": LOOPBACK, "port": str(port)}
        command = [str(cluster.binaries / "postgres"), "-D", str(cluster.data)]
        files.private_dir(str(self.log.parent))
        logs.rotate_in_place(str(self.log))
        with open(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as log:
            self._log_start = log.tell()
            try:
                child: subprocess.Popen[bytes] = subprocess.Popen(
                    [*command, *(f"--{name}={value}" for name, value in settings.items())],
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    **cluster.process_options(),
                )
            except OSError as error:
                raise DatabaseError(f"Cannot run {command[0]}: {error.strerror}. Check JTH_PG_BIN_DIR.") from None
        threading.Thread(target=child.wait, daemon=True).start()  # or a stopped server would stay a zombie
        return child

    def _viewer_port(self) -> int | None:
        """A taken port shuts the viewer out, but must not keep memory from starting."""
        saved = (files.read(str(self.cluster.data / PORT_FILE)) or b"").strip()
        return int(saved) if saved.isdigit() and is_free(int(saved)) else None

    def _disown(self, lock_file: Path) -> None:
        """Clear a dead server's lock, which PostgreSQL honours if it is empty or its id is taken."""
        pid, _, rest = (files.read(str(lock_file)) or b"").partition(b"\n")
        if not pid.isdigit() or lock_file.name != "postmaster.pid":
            lock_file.unlink(missing_ok=True)
        elif psutil.pid_exists(int(pid)):
            # Name an id that no process can have, and keep the rest: it guards against surviving backends.
            lock_file.write_bytes(b"2147483646\n" + rest)

    def _last_failure(self) -> str:
        with self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - 4096))
            lines = log.read().decode(errors="replace").splitlines() or ["it logged no reason, so the disk may be full"]
        fatal = [line.partition("FATAL:")[2].strip() for line in lines[-4:] if "FATAL:" in line]
        return (fatal or lines)[-1]

    def _own_superuser(self, parameters: dict[str, Any]) -> str:
        """A cluster that jth did not make names its superuser after its owner, or `postgres`."""
        from jth.db.connection import connect_to

        owner = pwd.getpwuid(self.cluster.data.stat().st_uid).pw_name
        failures = []
        for user in (SUPERUSER, owner, "postgres"):
            try:
                connect_to(parameters | {"user": user, "dbname": "postgres"}, "in JTH_PG_DATA_DIR").close()
                return user
            except DatabaseError as error:
                failures.append(error)
        raise DatabaseError(f"{failures[1]} Set JTH_DATABASE_URL to name a role.")


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def _is_backend(process: psutil.Process) -> bool:
    return " ".join(process.cmdline()).startswith("postgres: ")


def _create_database(parameters: dict[str, Any]) -> None:
    from jth.db.connection import connect_to, scalar

    with connect_to(parameters | {"dbname": "postgres"}, "that jth runs") as connection:
        if not scalar(connection, "SELECT 1 FROM pg_database WHERE datname = %s", [DATABASE]):
            connection.execute(f"CREATE DATABASE {DATABASE} ENCODING 'UTF8' TEMPLATE template0")
