"""jth and mem0, each with a new database on the scratch home's PostgreSQL, and the same embedding endpoint."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import psycopg
from psycopg.conninfo import make_conninfo

from jth.profile import Profile
from jth.resident import control

from benchmark.vectors import CACHE, Vectors
from scratch import JTH, jth

MEM0 = ["mem0ai==2.2.1", "psycopg[binary,pool]"]
_OWN_MEM0 = os.environ.get("BENCH_MEM0")
_MEM0_HOME = Path(_OWN_MEM0).resolve() if _OWN_MEM0 else CACHE / "mem0"
_CONTESTANT = str(Path(__file__).with_name("contestant.py"))


def install_mem0() -> None:
    if not (_OWN_MEM0 or (stamp := _MEM0_HOME / MEM0[0]).exists()):
        print(f"Installing {MEM0[0]} into {_MEM0_HOME} …", file=sys.stderr)
        venv.create(_MEM0_HOME, clear=True, with_pip=True)
        subprocess.run([_MEM0_HOME / "bin" / "pip", "install", "--quiet", *MEM0], check=True)
        stamp.touch()


class Filled(NamedTuple):
    ids: list[str]
    # To store the memories with embedding set aside, and until they can be found by meaning.
    storing_seconds: float
    total_seconds: float


class System:
    """Its process starts with an empty environment."""

    def __init__(self) -> None:
        jth("db", "start")
        server = jth("db", "status")
        self.name = f"bench_{uuid.uuid4().hex[:8]}"
        where = {"host": server["host"], "port": server["port"], "user": server["user"]}
        with psycopg.connect(dbname=server["database"], autocommit=True, **where) as connection:
            connection.execute(f"CREATE DATABASE {self.name}")
        self.database = make_conninfo(dbname=self.name, **where)
        self.folder = Path.home() / self.name
        self.folder.mkdir()
        self.environment = {"HOME": os.environ["HOME"], "MEM0_TELEMETRY": "False"}
        self.command: list[str] = []

    @contextmanager
    def running(self) -> Iterator["System"]:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(self.command, env=self.environment, cwd=self.folder, **pipes) as self._process:
            yield self

    def call(self, method: str, inputs: list, **options: Any) -> list[tuple[Any, float]]:
        """Each input's result, and the seconds that it took inside the system's process."""
        print(json.dumps([method, inputs, options]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def sql(self, query: str, parameters: Any = None) -> list[tuple]:
        with psycopg.connect(self.database, autocommit=True) as connection:
            cursor = connection.execute(query, parameters)
            return cursor.fetchall() if cursor.description else []


class Jth(System):
    """Its folder is a connected project, `bench`. One store may have the default database, and so start the server."""

    def __init__(
        self, vectors: Vectors, endpoint: str, *, quotes: bool, manages_server: bool = False, **settings: str
    ) -> None:
        super().__init__()
        self._server = {} if manages_server else {"JTH_DATABASE_URL": self.database}
        self.env_file = self.folder.with_suffix(".env")
        self._embedder = {"EMBEDDING_BASE_URL": endpoint, "EMBEDDING_MODEL": vectors.model, **settings}
        self._embedder["EMBEDDING_INCLUDE_QUOTES"] = str(quotes)
        self._configure(self._embedder)
        subprocess.run(["git", "init", "--quiet", self.folder], check=True)
        self.run("init", "--yes", "--host", "codex", "--project", "bench", "--env-file", str(self.env_file))
        self.command = [sys.executable, _CONTESTANT, "jth", json.dumps({"env_file": str(self.env_file)})]

    def run(self, *arguments: str, stdin: str = "") -> dict:
        done = subprocess.run(
            [JTH, *arguments], input=stdin, stdout=subprocess.PIPE, encoding="utf-8", check=True, cwd=self.folder
        )
        return json.loads(done.stdout or "{}")

    def fill(self, memories: list[dict]) -> Filled:
        with (file := self.folder.with_suffix(".jsonl")).open("w") as lines:
            for memory in memories:
                fields = {name: memory.get(name) for name in ("text", "quote", "occurred_at")}
                print(json.dumps(fields | {"project": memory["scope"]}), file=lines)
        start = time.perf_counter()
        stored = self.run("memo", "remember", "--file", str(file))["entries"]
        storing = time.perf_counter() - start
        self.run("memo", "work")
        while self.sql("SELECT true FROM pg_stat_progress_create_index"):  # the resident process may be building one
            time.sleep(0.1)
        file.unlink()
        return Filled([each["id"] for each in stored], storing, time.perf_counter() - start)

    def use_local_model(self) -> None:
        """The endpoint's vectors stay in use, if they came from the same model and included the quotes."""
        self._configure({})
        self.stop_resident()
        self.run("memo", "reindex")

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Afterwards its resident process is gone, and cannot disturb another measurement."""
        try:
            yield
        finally:
            self.stop_resident()

    def stop_resident(self) -> None:
        control.stop_all(Profile(str(self.env_file)))

    def peak_megabytes(self) -> float:
        """Of the resident process. Only Linux keeps that figure."""
        command = {"jth.resident", str(self.env_file)}
        [process] = (each for each in psutil.process_iter(["cmdline"]) if command <= {*(each.info["cmdline"] or ())})
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024 / 1e6

    def _configure(self, embedder: dict[str, str]) -> None:
        self.env_file.write_text("".join(f'{name}="{value}"\n' for name, value in (self._server | embedder).items()))


class Mem0(System):
    def __init__(self, vectors: Vectors, endpoint: str) -> None:
        super().__init__()
        settings = {"endpoint": endpoint, "model": vectors.model, "width": len(vectors["width"])}
        settings |= {"database": self.database, "history": str(self.folder / "history.db")}
        self.command = [str(_MEM0_HOME / "bin" / "python"), "-I", _CONTESTANT, "mem0", json.dumps(settings)]

    def fill(self, memories: list[dict]) -> Filled:
        answers = self.call("add", [list(run) for _, run in groupby(memories, lambda memory: memory["scope"])])
        total = sum(seconds for _, seconds in answers)
        self.sql("VACUUM ANALYZE")
        embedding = sum(answer["embedding_seconds"] for answer, _ in answers)
        return Filled([each for answer, _ in answers for each in answer["ids"]], total - embedding, total)
