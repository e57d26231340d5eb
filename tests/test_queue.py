"""The embedding queue, and the HTTP embedder's dealings with real providers' quirks, over a real socket."""

import json
import socket
import threading

import pytest

from jth import DatabaseError, Statement
from jth.embedding.base import PROBE_TEXT
from jth.memo.worker import MAX_ATTEMPTS
from rig.conversation import Conversation, item
from rig.provider import Provider
from rig.world import contents, eventually

TEXTS = [f"Fact number{n} about topic{n}." for n in range(25)]


def store(world, texts=TEXTS):
    memory = world.memory()
    memory.remember_many([Statement(text) for text in texts])
    return memory


def assert_own_vectors(world, provider, expected):
    rows = world.sql("SELECT content, vector::text FROM jt_memo.entries e JOIN jt_memo.embeddings ON entry_id = e.id")
    assert sorted(row.content for row in rows) == sorted(expected)
    assert all(provider.gave(vector, content) for content, vector in rows)


def test_an_entry_is_pending_until_its_job_is_complete(world, provider):
    memory = store(world, ["The car is red."])
    assert [entry.state for entry in memory.recall("car")] == ["pending"]
    [job] = memory.work().jobs
    [hit] = memory.search("automobile")
    assert (job.status, job.receipt, hit.state, hit.match.terms) == ("complete", "indexed", "active", [])
    assert memory.read(hit.id).published_at > hit.received_at

    asked = len(provider.requests)
    memory.remember("The car is red.")
    assert memory.work().jobs[0].receipt == "noop"
    assert len(provider.requests) == asked


def test_only_statements_and_queries_go_to_a_remote_embedder(world, provider):
    world.configure(EMBEDDING_API_KEY="made-up-key")
    provider.quirk = lambda body, headers: None if headers["Authorization"] == "Bearer made-up-key" else (401, {})
    memory = world.memory()
    Conversation(world).person("Privately, the car is red.").declare(
        memory, item("Cars are red.", "Privately, the car")
    )
    memory.work()
    assert "Cars are red." in provider.texts
    assert "Privately" not in json.dumps(provider.requests)
    assert {(*body, body["encoding_format"]) for body in provider.requests} == {
        ("model", "input", "encoding_format", "float")
    }


QUIRKS = {
    "at most 10 inputs": lambda p, body: (400, {"error": "batch too large"}) if len(body["input"]) > 10 else None,
    "413 for a large batch": lambda p, body: (
        (413, {"code": 20042, "message": "too many"}) if len(body["input"]) > 4 else None
    ),
    "refuses dimensions": lambda p, body: (400, {"message": "not matryoshka"}) if "dimensions" in body else None,
    "refuses floats by name": lambda p, body: (
        (400, {"detail": "Value 'float' supplied for argument 'encoding_format' is not valid"})
        if "encoding_format" in body
        else None
    ),
    "every index 0": lambda p, body: (200, {"data": [row | {"index": 0} for row in reversed(p.rows(body))]}),
    "no index at all": lambda p, body: (
        200,
        {"data": [{"embedding": row["embedding"]} for row in reversed(p.rows(body))]},
    ),
    "rows out of order": lambda p, body: (200, {"data": p.rows(body)[::-1], "model": "another-name"}),
    "only the first row": lambda p, body: (200, {"data": p.rows(body)[:1]}),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_each_text_gets_its_own_vector(world, provider, quirk):
    world.configure(EMBEDDING_BATCH_SIZE=32, EMBEDDING_DIMENSIONS=384)
    provider.quirk = lambda body, _: QUIRKS[quirk](provider, body)
    assert store(world).work().counts["complete"] == 1
    assert_own_vectors(world, provider, TEXTS)


@pytest.mark.parametrize("width", [3072, 4096])
def test_very_wide_vectors(world, provider, width):
    provider.width = width
    assert world.jth("init", "--yes")["embedder"]["dimensions"] == width
    memory = store(world, ["The car is red.", "The doctor is in."])
    memory.work()
    assert contents(memory.search("physician")) == ["The doctor is in."]
    assert memory.doctor().ok


@pytest.mark.parametrize(("status", "attempts"), [(400, 1), (403, 1), (500, MAX_ATTEMPTS)])
def test_one_refused_text_fails_alone_and_retries_end(world, provider, status, attempts):
    provider.quirk = lambda body, _: (
        (status, {"error": "too long"}) if any(len(text) > 500 for text in body["input"]) else None
    )
    memory = store(world, [*TEXTS[:5], "long " * 200 + "end", *TEXTS[5:]])
    [job] = memory.work().jobs
    assert (job.status, job.attempts, len(job.failure_history)) == ("partial", attempts, attempts)
    assert_own_vectors(world, provider, TEXTS)

    provider.recover()
    provider.requests.clear()
    assert memory.retry(job.id[:8]) == {"retried": [job.id]}
    [job] = memory.work().jobs
    assert (job.status, job.error, len(job.failure_history)) == ("complete", None, attempts)
    assert set(provider.texts) == {PROBE_TEXT, "long " * 200 + "end"}


@pytest.mark.parametrize(
    ("status", "message", "advice"),
    [
        (401, "bad key made-up-key", "EMBEDDING_API_KEY"),
        (404, "no such model", "EMBEDDING_MODEL"),
        (429, "insufficient_quota", "quota is spent"),
    ],
)
def test_what_waiting_cannot_mend_fails_at_once(world, provider, status, message, advice):
    world.configure(EMBEDDING_API_KEY="made-up-key")
    provider.fail(status, message)
    [job] = store(world).work().jobs
    assert (job.status, job.attempts) == ("failed", 1)
    assert advice in job.error
    assert "made-up-key" not in job.error

    provider.recover()
    world.configure(EMBEDDING_MODEL="the-right-name")
    assert world.jth("memo", "retry", "--all") == {"retried": [job.id]}
    assert world.jth("memo", "work")["counts"]["complete"] == 1


@pytest.mark.parametrize(
    "answer", [b"<html>", b'{"data":[{"embedding":[0,0]}]}', b'{"data":[{"embedding":[NaN]}]}', b'{"data":[]}']
)
def test_an_unusable_answer_is_never_stored(world, provider, answer, monkeypatch):
    monkeypatch.setattr("jth.memo.worker.MAX_ATTEMPTS", 2)
    provider.quirk = lambda *_: (200, answer)
    [job] = store(world, TEXTS[:1]).work().jobs
    assert (job.status, job.attempts, "unusable" in job.error) == ("failed", 2, True)
    assert world.sql("SELECT * FROM jt_memo.embeddings") == []


def test_an_ignored_width_is_noticed(world, provider):
    world.configure(EMBEDDING_DIMENSIONS=256)
    assert "EMBEDDING_DIMENSIONS is 256, but the model returns 384" in store(world).work().jobs[0].error


@pytest.mark.parametrize("outage", [429, 500, 503, "hang", "refused"])
def test_an_outage_uses_no_attempts_and_hides_nothing(world, provider, outage):
    world.configure(EMBEDDING_TIMEOUT_MS=200)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        if outage == "refused":
            world.configure(EMBEDDING_BASE_URL=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        provider.hang() if outage == "hang" else provider.fail(outage)
        memory = store(world, ["The car is red."])
        statuses = [memory.work() for _ in range(MAX_ATTEMPTS + 1)]
        found = memory.search("car")

    assert [(job.status, job.attempts, job.failure_history) for job in statuses[-1].jobs] == [("queued", 0, [])]
    assert "stay queued" in statuses[-1].warnings[0]
    assert (found.mode, contents(found), len(found.warnings)) == ("keyword", ["The car is red."], 1)


def test_vectors_follow_by_themselves_when_the_embedder_returns(world, provider):
    provider.fail(503, Retry_After="1")
    world.jth("memo", "remember", "The car is red.")
    eventually(lambda: len(provider.requests) >= 2)
    assert contents(world.jth("memo", "search", "car")) == ["The car is red."]
    provider.recover()
    eventually(lambda: world.value("SELECT state FROM jt_memo.entry_states") == "active")


def test_a_search_does_not_wait_for_a_hanging_embedder(world, provider):
    memory = store(world, ["The car is red."])
    provider.hang()
    found = memory.search("car")
    assert (found.mode, contents(found)) == ("keyword", ["The car is red."])


@pytest.mark.parametrize("change", ["width", "model behind the same name", "name"])
def test_after_a_change_of_model_spaces_are_never_mixed(world, provider, change):
    memory = store(world, ["The car is red."])
    memory.work()
    if change == "name":
        world.configure(EMBEDDING_MODEL="other-model")
        memory = world.memory()
    else:
        provider.width, provider.model = (768, "first") if change == "width" else (384, "second")

    found = memory.search("car")
    assert (found.mode, contents(found)) == ("keyword", ["The car is red."])
    assert "jth memo reindex" in found.warnings[0]
    memory.remember("The doctor is in.")
    memory.work()
    assert (contents(memory.search("automobile")), len(memory.search("automobile").warnings)) == ([], 1)

    memory.reindex()
    found = memory.search("automobile")
    assert (contents(found), found.warnings) == (["The car is red."], [])
    assert world.sql("SELECT count(*) AS n FROM jt_memo.embeddings GROUP BY space_id ORDER BY space_id") == [(1,), (2,)]


def test_one_projects_text_never_goes_to_another_projects_provider(world, provider):
    store(world, ["The car is red."])
    with Provider() as other:
        other_file = world.home / "other.env"
        other_file.write_text(world.settings_file.read_text().replace(provider.url, other.url))
        (elsewhere := world.home / "elsewhere").mkdir()
        for command in (
            ["remember", "The doctor is in.", "--project", "clinic"],
            ["work"],
            ["retry", "--all"],
            ["reindex"],
        ):
            world.jth("--env-file", other_file, "memo", *command, cwd=elsewhere)
        assert "The doctor is in." in other.texts
        assert "The car is red." not in other.texts
    world.memory().reindex()
    assert "The doctor is in." not in provider.texts


def test_jobs_of_an_earlier_embedder_wait_for_reindex(world, provider):
    store(world, ["The car is red."])
    world.configure(EMBEDDING_MODEL="other-model")
    memory = world.memory()
    assert "jth memo reindex" in memory.work().warnings[0]
    assert provider.requests == []
    assert memory.reindex().counts == {"queued": 0, "running": 0, "complete": 1, "partial": 0, "failed": 0}


def test_racing_workers_embed_each_text_once(world, provider):
    for text in TEXTS:
        store(world, [text]).close()
    workers = [threading.Thread(target=world.memory().work) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [provider.texts.count(text) for text in TEXTS] == [1] * len(TEXTS)


def test_a_worker_that_loses_its_connection_cannot_publish_and_its_job_is_picked_up(world, provider):
    texts = [f"Fact number{n}." for n in range(70)]
    memory = store(world, texts)

    def cut_the_connection(body, _):
        if texts[-1] in body["input"]:
            provider.recover()
            world.sql(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'"
                " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            )

    provider.quirk = cut_the_connection
    with pytest.raises(Exception, match="The database failed"):
        memory.work()
    assert (world.value("SELECT status FROM jt_memo.jobs"), world.value("SELECT count(*) FROM jt_memo.embeddings")) == (
        "running",
        64,
    )

    assert memory.work().counts["complete"] == 1
    assert (provider.texts.count(texts[0]), provider.texts.count(texts[-1])) == (1, 2)


def before_each_vector(world, statement):
    world.sql(
        f"CREATE FUNCTION trouble() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {statement}; RETURN NEW; END';"
        " CREATE TRIGGER trouble BEFORE INSERT ON jt_memo.embeddings FOR EACH ROW EXECUTE FUNCTION trouble()"
    )


def test_a_connection_lost_while_publishing_is_no_fault_of_the_job(world, provider, caplog):
    memory = store(world)
    before_each_vector(world, "PERFORM pg_terminate_backend(pg_backend_pid())")
    with pytest.raises(DatabaseError):
        memory.work()
    assert [record.message for record in caplog.records if record.name.startswith("jth")] == []
    world.sql("DROP FUNCTION trouble CASCADE")
    assert [(job.status, job.failure_history) for job in memory.work().jobs] == [("complete", [])]


def test_a_full_disk_uses_no_attempts(world, provider):
    memory = store(world, TEXTS[:1])
    before_each_vector(world, "RAISE disk_full")
    for _ in range(MAX_ATTEMPTS + 1):
        with pytest.raises(DatabaseError, match="disk_full"):
            memory.work()
    world.sql("DROP FUNCTION trouble CASCADE")
    assert [(job.status, job.attempts) for job in memory.work().jobs] == [("complete", 1)]


def test_a_job_that_keeps_killing_its_worker_runs_out_of_attempts(world, provider):
    memory = store(world, TEXTS[:1])
    world.sql("UPDATE jt_memo.jobs SET status = 'running', attempts = %s", MAX_ATTEMPTS)
    assert memory.work().jobs[0].status == "failed"


def test_a_model_that_cannot_read_chinese_is_not_asked_to_rank_it(world, provider):
    provider.vector = lambda text, own=provider.vector: own(text if text.isascii() else "unknown")
    memory = store(world, ["The car is red.", "支付回调必须幂等", "日志保留三十天"])
    memory.work()
    found = memory.search("回调幂等")
    assert (found.mode, contents(found)) == ("keyword", ["支付回调必须幂等"])
    assert contents(memory.search("automobile")) == ["The car is red."]


def test_a_model_that_changes_between_the_halves_of_a_batch_is_noticed(world, provider):
    def change_after_the_probe(body, _):
        if len(body["input"]) > 1:
            return 413, {"error": "too many"}
        provider.model = provider.model if body["input"] == [PROBE_TEXT] else "second"
        return None

    memory = world.memory()
    memory.remember("The car is red.")
    memory.work()
    provider.quirk = change_after_the_probe
    found = memory.search("car")
    assert found.mode == "keyword"
    assert "different models" in found.warnings[0]
