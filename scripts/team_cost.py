"""What row security and a pooler cost: the same calls as the administrator, as a member, and through PgBouncer."""

import json
import random
import statistics
import sys
import time
from pathlib import Path

from scratch import jth, scratch_project

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from conftest import Postgres  # noqa: E402

from jth import Statement  # noqa: E402
from rig.pgbouncer import pooling  # noqa: E402
from rig.provider import Provider  # noqa: E402
from rig.team import Team, template  # noqa: E402
from rig.world import World  # noqa: E402

ENTRIES, SESSIONS, CALLS = 10_000, 200, 100


def texts(name: str) -> list[str]:
    lines = (TESTS / "data" / "agent-memories" / name).read_text(encoding="utf-8").splitlines()
    return [json.loads(line)["text"] for line in lines]


def measure(team: Team) -> None:
    chance, statements = random.Random(1), texts("memories.jsonl")
    team.a.configure(EMBEDDING_BATCH_SIZE=100)
    member = team.a.memory()
    member.remember_many(Statement(f"{chance.choice(statements)} In service{n % 500} v{n}.") for n in range(ENTRIES))
    for number in range(SESSIONS):  # each is a scope, which the policies have to consider
        member.remember("A note for this task.", session=f"session-{number}")
    member.work()
    team.administrator.sql("VACUUM ANALYZE")
    entry_id = member.list()[0].id
    calls = {
        "recall": lambda memory, question: memory.recall(question),
        "search": lambda memory, question: memory.search(question),
        "read": lambda memory, _: memory.read(entry_id),
        "remember": lambda memory, question: memory.remember(f"{question} {chance.random()}"),
    }
    with pooling([team.a.database_url]) as [url]:
        team.a.configure(JTH_DATABASE_URL=url)
        callers = {"administrator": team.administrator.memory(), "member": member, "pooled": team.a.memory()}
        for name, call in calls.items():
            times = {caller: [] for caller in callers}
            for question in texts("questions.jsonl")[:CALLS]:
                for caller, memory in callers.items():
                    started = time.perf_counter()
                    call(memory, question)
                    times[caller].append((time.perf_counter() - started) * 1000)
            print(name, *(f"{caller} {statistics.median(each):.1f} ms" for caller, each in times.items()), sep="\t")


with scratch_project("unused") as folder, Provider() as provider:
    server = jth("db", "start")
    postgres = Postgres(" ".join(f"{key}={server[key]}" for key in ("host", "port", "user")), folder)
    with template(postgres, folder) as urls:
        team = Team(World(folder), postgres, urls)
        team.use(provider)
        measure(team)
        for person in team.people:
            person.stop()
        postgres.drop(team.url)
