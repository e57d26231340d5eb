"""The faults. Each is a function that returns whether it struck."""

import random
import subprocess
import time
from contextlib import suppress

import psutil
import psycopg

from jth.resident import client
from rig.faults import sandbox
from rig.world import JTH, eventually

# The right one first.
MODELS = [("first", 96), ("second", 96), ("first", 48)]


class Breaker:
    def __init__(self, world, provider, record, seed):
        self._world = world
        self._provider = provider
        self._record = record
        self._seed = seed
        self._random = random.Random(seed)
        self._database_url = world.database_url

    def kills(self):
        return {
            "killed the resident process": lambda: self._kill("-m jth.resident"),
            "killed a worker": self._kill_worker,
            "killed the postmaster": lambda: self._kill("bin/postgres -D"),
            "killed one process of PostgreSQL": lambda: self._kill("postgres: "),
            "killed all of PostgreSQL": lambda: self._kill("bin/postgres -D", with_children=True),
        }

    def cuts(self):
        return {
            "cut the database's connections": self._cut_database_connections,
            "cut a request short": self._cut_request,
            "killed a hook": lambda: self._kill("jth hook"),
        }

    def disk(self):
        return {"filled the disk": self._fill_disk}

    def embedder(self):
        provider = self._provider

        def answer(rows):
            return lambda: setattr(provider, "quirk", lambda body, _: (200, {"data": rows(body)}))

        def spoil_last(value):
            return answer(lambda body: [*provider.rows(body)[:-1], {"index": len(body["input"]) - 1, **value}])

        troubles = {
            "hung": provider.hang,
            "hung up": provider.hang_up,
            "answered 429": lambda: provider.fail(429, Retry_After="1"),
            "answered 500": lambda: provider.fail(500),
            "answered 503": lambda: provider.fail(503),
            "answered HTML": lambda: setattr(provider, "quirk", lambda *_: (200, b"<html>")),
            "left a row out": answer(lambda body: provider.rows(body)[1:]),
            "misnumbered its rows": answer(lambda body: [row | {"index": 0} for row in provider.rows(body)[::-1]]),
            "gave NaN": spoil_last({"embedding": [float("nan")] * provider.width}),
            "gave zeros": spoil_last({"embedding": [0] * provider.width}),
            "was another model": answer(lambda body: provider.rows(body, *MODELS[1])),
            "changed its width": answer(lambda body: provider.rows(body, *MODELS[2])),
        }
        return {f"embedder {name}": lambda start=start: self._trouble(start) for name, start in troubles.items()}

    def strike(self, faults, times, await_progress):
        """Every kind at least once, in a seeded order, spread over the run."""
        order = random.Random(f"{self._seed} {list(faults)}")
        names = (list(faults) * times)[: max(times, len(faults))]
        order.shuffle(names)
        for number, name in enumerate(names):
            await_progress((number + order.random()) / len(names))
            while not faults[name]():
                time.sleep(0.05)
            self._record.count(name)

    def _kill(self, mark, *, with_children=False):
        found = [process for process, command in sandbox.processes().items() if mark in command]
        if not found:
            return False
        victim = self._random.choice(found)
        try:
            children = victim.children() if with_children else []
            victim.kill()
        except psutil.NoSuchProcess:
            return False
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        return True

    def _kill_worker(self):
        """A second worker, beside the resident process's, killed once it is at work."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with psutil.Popen([JTH, "memo", "work"], cwd=self._world.project, env=self._world.env, **quiet) as worker:
            with suppress(psutil.Error):
                while worker.poll() is None and not worker.net_connections("unix"):
                    time.sleep(0.02)
            time.sleep(self._random.uniform(0, 0.4))
            if worker.poll() is None:
                worker.kill()
            return worker.wait() < 0

    def _cut_database_connections(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self._database_url) as connection:
            query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'jth'"
            return bool(connection.execute(query).fetchall())
        return False

    def _cut_request(self):
        if not (connection := client.connect(client.socket_path(self._world.profile))):
            return False
        with suppress(ConnectionError):
            connection.sendall(b'{"method":"recall","cal')
        connection.close()
        return True

    def _fill_disk(self):
        """For as long as it takes a hook to notice."""
        told = self._record.counts["told of a full disk"]
        with sandbox.full_disk(self._world.root):
            time.sleep(self._random.uniform(1, 4))
            try:
                eventually(lambda: self._record.counts["told of a full disk"] > told, 60)
            except AssertionError:
                self._record.problems.append("the disk was full, and no hook said so")
        return True

    def _trouble(self, start):
        asked = len(self._provider.requests)
        start()
        time.sleep(self._random.choice([0.2, 0.2, 0.5, 0.5, 1, 5 if asked > 1000 else 1]))
        has_struck = len(self._provider.requests) > asked
        self._provider.recover()
        return has_struck
