"""A scratch home in which jth is used as a person would use it."""

import json
import os
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path

import psycopg
import pytest
from psycopg.rows import namedtuple_row

import jth
from jth import settings
from jth.bindings import Binding
from jth.db.cluster import SYSTEM_HOME
from jth.db.server import Server
from jth.profile import Profile, read_settings_file
from jth.resident import control

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache"
JTH = Path(sysconfig.get_path("scripts"), "jth")


def require(found, what):
    """A missing component is a reason to skip on a developer's machine, and a failure in CI."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def remove_cluster(data_dir):
    """As root, the cluster lives outside the scratch home."""
    if (home := (data_dir / "pg").resolve()).parent == SYSTEM_HOME:
        shutil.rmtree(home, ignore_errors=True)


def contents(found):
    return [entry["content"] if isinstance(entry, dict) else entry.content for entry in _results(found)]


def _results(found):
    return found["results"] if isinstance(found, dict) else found


class World:
    def __init__(self, root, home_name="home"):
        self.root = root
        self.home = root / home_name
        self.bin = root / "bin"
        self.data_dir = self.home / ".jth"
        self.settings_file = self.home / ".jt-harness" / ".env"
        self.bin.mkdir(exist_ok=True)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.bin}:{JTH.parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HF_HOME": str(CACHE / "huggingface"),
            "HF_HUB_OFFLINE": "1",
        }
        self.project = self.repository(self.home / "api")
        # What each jth command is run under.
        self.launcher = []
        self._opened = []

    def repository(self, folder, remote=None):
        folder.mkdir(parents=True)
        self.git("init", "-q", "-b", "main", cwd=folder)
        if remote:
            self.git("remote", "add", "origin", remote, cwd=folder)
        return folder

    def git(self, *arguments, cwd=None):
        command = ["git", "-c", "user.name=jth tests", "-c", "user.email=tests@example.invalid", *arguments]
        return subprocess.run(
            command, cwd=cwd or self.project, env=self.env, check=True, capture_output=True, text=True
        ).stdout

    def configure(self, **values):
        settings.save(str(self.settings_file), {name: str(value) for name, value in values.items()})

    def connect_project(self, project="api", businesses=()):
        """The part of `jth init` that hooks and commands depend on, without its second of start-up."""
        self.sql(
            "INSERT INTO jt_memo.projects VALUES (%s, %s)"
            " ON CONFLICT (id) DO UPDATE SET business_ids = excluded.business_ids",
            project,
            list(businesses),
        )
        Binding(str(self.project), project, list(businesses), str(self.settings_file), None, None, {}).save(
            str(self.data_dir)
        )

    def memory(self):
        """The Python API, under the settings as they are now. Vectors wait for `work()`."""
        self._opened.append(jth.connect(folder=self.project, background=False))
        return self._opened[-1]

    def run(self, *arguments, stdin="", cwd=None, **variables):
        return subprocess.run(
            [*self.launcher, JTH, *map(str, arguments)],
            input=stdin,
            cwd=cwd or self.project,
            env=self.env | variables,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )

    def jth(self, *arguments, **options):
        """Run a command that should succeed, and return its JSON."""
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr or done.stdout
        return json.loads(done.stdout)

    def refusal(self, *arguments, **options):
        """Run a command that should fail cleanly, and return its message."""
        done = self.run(*arguments, **options)
        assert (done.returncode, done.stdout) == (1, "")
        assert "Traceback" not in done.stderr
        assert "unexpectedly" not in done.stderr, self.log()
        return done.stderr

    def hook(self, event, host="codex", **variables):
        """Run the hook, hold it to what hosts accept, and return the context that it gave."""
        done = self.run("hook", host, stdin=json.dumps({"cwd": str(self.project), **event}), **variables)
        assert (done.returncode, done.stderr) == (0, "")
        if not done.stdout:
            return ""
        output = json.loads(done.stdout)
        assert output.keys() == {"hookSpecificOutput"}
        assert output["hookSpecificOutput"].keys() == {"hookEventName", "additionalContext"}
        assert output["hookSpecificOutput"]["hookEventName"] == event["hook_event_name"] != "Stop"
        return output["hookSpecificOutput"]["additionalContext"]

    @property
    def profile(self):
        return Profile(str(self.settings_file), str(self.data_dir))

    @property
    def database_url(self):
        url = read_settings_file(str(self.settings_file)).get("JTH_DATABASE_URL")
        return url or psycopg.conninfo.make_conninfo(**self.server().ready())

    def server(self):
        return Server(
            settings.parse(self.profile, read_settings_file(str(self.settings_file)) | {"EMBEDDING_MODEL": "none"})
        )

    def sql(self, statement, *parameters):
        with psycopg.connect(self.database_url, autocommit=True, row_factory=namedtuple_row) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def value(self, statement, *parameters):
        return self.sql(statement, *parameters)[0][0]

    def dump(self, binaries):
        return subprocess.run(
            [binaries / "pg_dump", self.database_url], capture_output=True, encoding="utf-8", check=True
        ).stdout

    def log(self):
        return "".join(path.read_text(errors="replace") for path in self.data_dir.glob("logs/*.log"))

    def stop(self):
        while self._opened:
            self._opened.pop().close()
        control.stop_all(self.profile)

    def close(self):
        self.stop()
        for cluster in self.root.glob("**/run/postgres.lock"):
            data_dir = cluster.parents[1]
            profile = Profile(str(self.settings_file), str(data_dir))
            server = Server(settings.parse(profile, {}))
            with server.lock:
                control.stop_all(profile)
                if (data_dir / "pg").exists():
                    server.stop()
            remove_cluster(data_dir)
            for folder in (server.cluster.socket_dir, Path(control.client.socket_folder(profile))):
                shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(self.root)
