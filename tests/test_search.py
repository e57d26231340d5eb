"""Ranking, selecting and the local model."""

import json
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from statistics import fmean

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from jth import InputError, Statement
from jth.db.connection import Connection
from jth.embedding.base import similarity
from jth.embedding.encoder import Encoder
from jth.search.days import named
from jth.search.terms import entry_weights, query_terms
from rig.world import contents

DATA = Path(__file__).parent / "data"
CORPUS = [
    "支付回调接口必须保证幂等",
    "等待超时的订单会被取消",
    "Error E4021 means that the card has expired.",
    "Error E4012 means that the card was declined.",
    "parseInvoiceTotal lives in src/billing/invoice_parser.py.",
    "The images were built with Bazel.",
    "Releases are cut on Tuesdays, and releases are tagged.",
]


@pytest.fixture
def filled(world):
    world.memory().remember_many([Statement(text) for text in CORPUS])


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("幂等", 0),
        ("E4012", 3),
        ("e4021", 2),
        ("invoice total", 4),
        ("parse_invoice_total", 4),
        ("building an image", 5),
    ],
)
def test_keywords(memory, filled, query, first):
    assert contents(memory.search(query))[0] == contents(memory.recall(query))[0] == CORPUS[first]


def test_a_stray_chinese_character_is_no_match(memory, filled):
    assert contents(memory.recall("幂等")) == [CORPUS[0]]
    assert contents(memory.recall("平等")) == []
    assert len(memory.recall("等")) == 2


@pytest.mark.parametrize(
    "query", ["the of", "'; DROP TABLE jt_memo.entries; --", "%s {x} \\", "\0\ud800", "zebra " * 100_000], ids=range(5)
)
def test_odd_queries_find_nothing(memory, filled, query):
    assert contents(memory.search(query)) == []


def test_scores_equal_a_plain_bm25(memory, filled):
    documents = {text: entry_weights(text, None, None) for text in CORPUS}
    mean = sum(sum(weights.values()) for weights in documents.values()) / len(CORPUS)
    frequency = Counter(term for weights in documents.values() for term in weights)

    def score(weights, query):
        norm = 0.5 * (0.5 + 0.5 * sum(weights.values()) / mean)
        idfs = {
            t.text: math.log(1 + (len(CORPUS) - frequency[t.text] + 0.5) / (frequency[t.text] + 0.5))
            for t in query_terms(query)
        }
        return sum(idf * weights[term] * 1.5 / (weights[term] + norm) for term, idf in idfs.items() if term in weights)

    query = "which card error do releases have"
    found = memory.search(query, limit=10)
    assert len(found) == 3
    assert {hit.content: hit.match.keyword_score for hit in found} == {
        hit.content: pytest.approx(score(documents[hit.content], query), abs=1e-3) for hit in found
    }
    assert sorted(hit.match.terms for hit in found) == [["card", "error"], ["card", "error"], ["releases"]]


def test_a_quote_and_a_date_are_searched_too(memory):
    memory.remember_many([Statement("They moved.", "off to Lisbon", "2023-05-08T12:00:00Z"), Statement("They stayed.")])
    assert contents(memory.recall("Lisbon")) == contents(memory.recall("May 2023")) == ["They moved."]


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("what broke on 9 October, 2022?", ["2022-10-09"]),
        ("the Dec 1st,2023 outage, and the 2nd of May 2021", ["2021-05-02", "2023-12-01"]),
        ("march 3 and Sept. 30", ["2025-09-30", "2026-03-03"]),
        ("２０２５年３月１２日改了什么，昨天呢", ["2025-03-12", "2026-06-14"]),
        ("6月15号的 2024/2/29", ["2024-02-29", "2026-06-15"]),
        ("it may 5 times retry, in March 2023 or on February 30", []),
        ("2026-01-02 10:00:01 ERROR, 2026-01-03T09:00Z, Jan 4 12:00:00, Jan 5, 2026 8:15", []),
        ("getYesterdayOrders() in 2026-12-30.sql, api-version=2024-02-01, Python 3.12 May break", []),
        ("-rw-r--r-- 1 u u 20 Dec 30 10:00 a, 20 Dec 10:00, Dec 20, 2026 at 10:00", []),
        ("gpt-4o-2024-08-06 in logs/2024/08/07/a.txt", []),
        ("2026-01-01, 2026-01-02, 2026-01-03, 2026-01-04", []),
    ],
)
def test_the_days_that_a_query_names(query, days):
    assert [day.isoformat() for day in named(query, date(2026, 6, 15))] == days


def test_a_named_day_lifts_its_matches_and_makes_none(memory):
    days = {"The cache was cleared.": 3, "The cache was warmed up twice.": 4, "Lunch was late.": 4, "A cache.": 4}
    statements = [Statement(text, None, f"2023-05-0{day}T23:30") for text, day in days.items()]
    memory.archive(memory.remember_many(statements).entries[-1].id, reason="noise")
    assert contents(memory.recall("the cache")) == ["The cache was cleared.", "The cache was warmed up twice."]
    for find in (memory.recall, memory.search):
        first, *others = contents(find("the cache on May 4, 2023"))
        assert (first, {*others}) == ("The cache was warmed up twice.", {"The cache was cleared.", "Lunch was late."})
    memory.remember_many([Statement("Lunch was early.", None, (datetime.now(UTC) - timedelta(1)).isoformat())])
    assert contents(memory.search("kubernetes yesterday")) == []


def test_long_runs_of_postings_take_more_lose_one_and_keep_the_past(world, memory):
    first = memory.remember_many([Statement(f"car number {n}") for n in range(250)]).entries
    before = datetime.now(UTC)
    for start in (250, 400, 550):
        memory.remember_many([Statement(f"car number {n}") for n in range(start, start + 150)])
    memory.erase(first[7].id)

    runs = world.sql("SELECT run, length(packed) / 8 FROM jt_memo.posting_runs WHERE term = 'car' ORDER BY run")
    assert [tuple(run) for run in runs] == [(0, 150), (1, 249), (2, 300)]
    assert [contents(memory.recall(f"car {n}", limit=1)) for n in (0, 300, 7)] == [
        [f"car number {n}"] for n in (0, 300, 699)
    ]
    assert contents(memory.recall("car 300", limit=1, as_of=before)) == ["car number 249"]
    assert memory.doctor().ok


def test_selectors_are_a_union_and_a_shared_entry_needs_all_its_projects(world):
    world.connect_project(businesses=["payments"])
    memory = world.memory()
    scopes = {
        "api": {},
        "web": {"project": "web"},
        "both": {"project": ["web", "api"]},
        "payments": {"business": "payments"},
    }
    scopes |= {"user": {"user": True}, "task": {"session": "s1"}}
    submissions = {name: memory.remember(f"note {name}", **scope).submission_ids[0] for name, scope in scopes.items()}
    memory.remember("note neighbour", project="web")

    def found(**selectors):
        hits = set(contents(memory.recall("note", limit=50, **selectors)))
        assert hits == set(contents(memory.list(**selectors)))
        return {text.split()[1] for text in hits}

    assert found() == {"api", "payments", "user"}
    assert found(project="api") == {"api"}
    assert found(project=["api", "web"]) == {"api", "web", "both", "neighbour"}
    assert found(user=True, session="s1") == {"user", "task"}
    assert found(submission=submissions["web"], business="payments") == {"web", "payments"}
    with pytest.raises(InputError, match="one scope"):
        memory.remember("note", project="api", user=True)


def test_a_narrow_scope_and_hidden_entries_never_make_a_search_come_back_short(world, provider):
    memory = world.memory()
    memory.remember_many([Statement(f"car car {n}", project="web") for n in range(80)])
    for hidden in memory.remember_many([Statement(f"car car {n}") for n in range(60)]).entries:
        memory.archive(hidden.id, reason="noise")
    memory.remember_many([Statement(f"a car with more words {n}") for n in range(5)])
    memory.work()
    assert [len(memory.search("car", limit=5, mode=mode)) for mode in ("keyword", "semantic", "hybrid")] == [5, 5, 5]


def test_a_large_scope_gets_an_index_that_honours_visibility_and_time(world, provider, monkeypatch):
    monkeypatch.setattr("jth.search.vector.INDEXED_FROM", 500)
    memory = world.memory()
    first = memory.remember("The car is red.").entries[0].id
    before = datetime.now(UTC)
    memory.remember_many([Statement(f"A word{n} and thing{n % 37}.") for n in range(600)])
    memory.remember("The doctor is in.", user=True)
    memory.remember("The car is blue.", corrects=first)
    memory.work()

    assert world.value("SELECT count(*) FROM pg_indexes WHERE strpos(indexdef, 'USING hnsw') > 0") == 1
    assert contents(memory.search("automobile", mode="semantic", min_similarity=0.3)) == ["The car is blue."]
    assert contents(memory.search("automobile", mode="semantic", min_similarity=-1, as_of=before)) == [
        "The car is red."
    ]
    assert contents(memory.search("physician", mode="semantic", min_similarity=0.3)) == ["The doctor is in."]


def test_a_graph_is_searched_more_widely_when_nothing_close_turns_up(world, provider, monkeypatch):
    monkeypatch.setattr("jth.search.vector.INDEXED_FROM", 500)
    memory = world.memory()
    memory.remember_many([Statement(f"A word{n} and thing{n % 37}.") for n in range(600)])
    memory.work()
    breadths, execute = [], Connection.execute

    def watch(connection, query, parameters=None, **options):
        breadths.extend(parameters if "ef_search" in query else ())
        return execute(connection, query, parameters, **options)

    monkeypatch.setattr(Connection, "execute", watch)
    assert (contents(memory.search("A word7 and thing7."))[0], breadths) == ("A word7 and thing7.", [])
    assert (contents(memory.search("zebra")), breadths) == ([], ["160"])


def test_a_list_is_paged_and_cut(memory):
    memory.remember_many([Statement(f"{n} " + "x" * 500) for n in range(3)])
    first, last = memory.list(limit=2), memory.list(limit=2, offset=2)
    assert ([entry.content[0] for entry in [*first, *last]], first.more, last.more) == (["2", "1", "0"], True, False)
    assert (len(first[0].content), len(memory.read(first[0].id).content)) == (400, 502)


def test_the_local_model_finds_meaning_and_leaves_out_the_unrelated(world, local_model, filled):
    memory = world.memory()
    memory.work()
    assert contents(memory.search("E4012"))[0] == CORPUS[3]
    assert contents(memory.search("payment webhooks must be idempotent", mode="semantic"))[0] == CORPUS[0]
    assert contents(memory.search("每周哪一天发布版本"))[0] == CORPUS[6]
    assert contents(memory.search("best recipe for chocolate cake")) == []
    assert len(memory.search("best recipe for chocolate cake", min_similarity=0.1)) == 3
    assert contents(memory.search("E4012", min_similarity=0.99)) == []


def test_the_forward_pass_matches_sentence_transformers(model_folder):
    """The file holds sentence-transformers 6.3's float32 vectors for the pinned revision, in thousandths."""
    references = json.loads((DATA / "reference_vectors.json").read_text())
    texts = [reference["text"] * reference["times"] for reference in references]
    encoder = Encoder(model_folder)
    for reference, text, batched in zip(references, texts, encoder.encode(texts), strict=True):
        assert similarity(batched, reference["vector"]) / math.hypot(*reference["vector"]) > 0.9999
        assert similarity(batched, encoder.encode([text])[0]) > 0.99999


def test_the_model_gives_a_host_program_its_blas_threads_back(model_folder):
    def threads():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    encoder = Encoder(model_folder)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as callers:
        before = threads()
        list(callers.map(encoder.encode, [CORPUS] * 8))
        assert threads() == before


def test_paraphrases_are_found_and_other_subjects_are_not(world, local_model):
    """On a model-labelled set, in both languages and across them."""
    memories, questions = (
        [json.loads(line) for line in (DATA / "agent-memories" / name).read_text().splitlines()]
        for name in ("memories.jsonl", "questions.jsonl")
    )
    memory = world.memory()
    statements = [Statement(each["text"], each["quote"], each.get("occurred_at"), each["scope"]) for each in memories]
    names = {
        entry.id: each["id"] for entry, each in zip(memory.remember_many(statements).entries, memories, strict=True)
    }
    memory.work()

    found = [
        (each, {names[hit.id] for hit in memory.search(each["text"], project=each["scope"])}) for each in questions
    ]
    assert fmean(bool(hits & {*question["relevant"]}) for question, hits in found if question["relevant"]) >= 0.83
    assert fmean(not hits for question, hits in found if question["id"].startswith("offtopic")) >= 0.75
