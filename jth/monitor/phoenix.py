"""Arize Phoenix on this machine: in an environment of its own, on loopback, storing in jth's database."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote, urlencode

import httpx
import psutil

from jth import files
from jth.db.connection import connect
from jth.db.server import LOOPBACK, is_free
from jth.errors import InputError, JthError
from jth.settings import Settings

SCHEMA = "phoenix"
DEFAULT_PORT = 6006
DOWNLOAD = "Arize Phoenix (Elastic License 2.0; about 900 MB once installed)"
# Exact, since the launcher reaches into it. With a newer SDK, this release fails on import.
_REQUIREMENTS = ("arize-phoenix[pg]==20.26.1", "opentelemetry-sdk<1.46")
_START_SECONDS, _STOP_SECONDS = 180, 20
_TLS_OPTIONS = ("sslmode", "sslrootcert", "sslcert", "sslkey", "sslcrl")
# It has no login, so all that is not about showing traces is off.
_SWITCHES = {
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_AGENTS_DISABLE_BASH": "true",
    "PHOENIX_AGENTS_DISABLE_WEB_ACCESS": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_PROVIDERS": "NONE",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "PHOENIX_CSRF_TRUSTED_ORIGINS": f"http://{LOOPBACK},http://localhost",
}


def address(port: int) -> str:
    return f"http://{LOOPBACK}:{port}"


class Phoenix:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = Path(settings.profile.path("monitor", "phoenix"))
        self._python = self._folder / "venv" / "bin" / "python"
        self._stamp = self._folder / "venv" / "installed"
        self._record = self._folder / "process"
        self.log = Path(settings.profile.path("logs", "phoenix.log"))

    def is_installed(self) -> bool:
        return self._python.exists() and files.read(str(self._stamp)) == " ".join(_REQUIREMENTS).encode()

    def install(self) -> None:
        venv, uv = str(Path(files.private_dir(str(self._folder)), "venv")), shutil.which("uv")
        # A Python that uv installed jth with may have no pip to offer.
        commands = (
            [
                [uv, "venv", "--clear", "--python", sys.executable, venv],
                [uv, "pip", "install", "--python", venv, *_REQUIREMENTS],
            ]
            if uv
            else [
                [sys.executable, "-m", "venv", "--clear", venv],
                [str(self._python), "-m", "pip", "install", *_REQUIREMENTS],
            ]
        )
        with self._opened_log() as log:
            for command in commands:
                done = subprocess.run(command, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
                if done.returncode:
                    raise JthError(f"Phoenix could not be installed. See {self.log}, or use --endpoint.")
        files.write_durably(str(self._stamp), " ".join(_REQUIREMENTS).encode())

    def process(self) -> psutil.Process | None:
        """The one that jth started. After a reboot its id may be another's, so its arguments must agree too."""
        pid, _, token = (files.read(str(self._record)) or b"").decode(errors="replace").partition(" ")
        with suppress(psutil.Error, ValueError):
            if token and (process := psutil.Process(int(pid))).cmdline()[-1:] == [token]:
                return process
        return None

    def start(self, port: int | None, preferred: int | None) -> int:
        """Returns its port, once it answers. Without `port`, a taken one is passed over."""
        if port and not is_free(port):
            raise InputError(f"Port {port} is in use. Choose another with --port.")
        port = port or next(filter(is_free, (preferred or DEFAULT_PORT, *range(16006, 16106))), None) or _any_port()
        # Not the caller's environment: a PHOENIX_ or OTEL_ variable in it could undo all this.
        environment = {name: os.environ[name] for name in ("HOME", "PATH", "LANG", "TMPDIR") if name in os.environ}
        environment |= _SWITCHES | {
            "PHOENIX_HOST": LOOPBACK,
            "PHOENIX_PORT": str(port),
            "PHOENIX_WORKING_DIR": files.private_dir(str(self._folder / "data")),
            "PHOENIX_SQL_DATABASE_SCHEMA": SCHEMA,
            **self._database(),
        }
        token = f"jth-{os.urandom(8).hex()}"
        with self._opened_log() as log:
            child = subprocess.Popen(
                [self._python, "-I", Path(__file__).with_name("phoenix_launcher.py"), token],
                env=environment,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                umask=0o077,
            )
        threading.Thread(target=child.wait, daemon=True).start()  # or it would stay a zombie once stopped
        try:
            files.write_durably(str(self._record), f"{child.pid} {token}".encode())
            self._await(child, port)
        except BaseException:
            child.kill()
            raise
        return port

    def stop(self) -> bool:
        """Returns whether it was running. Its data stays."""
        if process := self.process():
            with suppress(psutil.NoSuchProcess):
                process.terminate()
                deadline = time.monotonic() + _STOP_SECONDS
                while self.process() and time.monotonic() < deadline:
                    time.sleep(0.05)
                if self.process():
                    process.kill()
        files.remove(str(self._record))
        return process is not None

    def _await(self, child: "subprocess.Popen[bytes]", port: int) -> None:
        deadline = time.monotonic() + _START_SECONDS
        with httpx.Client(trust_env=False, timeout=2) as client:
            while child.returncode is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(f"{address(port)}/readyz").is_success:
                        return
                time.sleep(0.2)
        raise JthError(f"Phoenix did not start. See {self.log}.")

    def _database(self) -> dict[str, str]:
        """Where libpq really connected, for Phoenix's driver. The password stays out of the URL, which it logs."""
        with connect(self._settings) as connection:
            info, given = connection.info, connection.info.get_parameters()
            query = {"host": info.host, "port": str(info.port)}
            variables = {f"PG{name.upper()}": given[name] for name in _TLS_OPTIONS if name in given}
            if info.password:
                variables["PGPASSWORD"] = info.password
            url = f"postgresql://{quote(info.user, safe='')}@/{quote(info.dbname, safe='')}?{urlencode(query)}"
        return variables | {"PHOENIX_SQL_DATABASE_URL": url}

    def _opened_log(self) -> IO[bytes]:
        """Emptied each time, so that it holds one run."""
        files.private_dir(str(self.log.parent))
        return open(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600), "wb")


def _any_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        port: int = probe.getsockname()[1]
    return port
