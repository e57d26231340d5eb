"""What must hold after the faults. Each function yields the problems that it finds."""

import random
import re

from jth.embedding.base import PROBE_TEXT
from jth.hosts import spool

_SAMPLE = 50
_STORED = """
    SELECT e.content, e.initial_status,
        (SELECT count(*) FROM jt_memo.submission_items WHERE entry_id = e.id) AS submissions
    FROM jt_memo.entries e
"""
_VECTORS = """
    SELECT e.content, v.space_id, v.vector::text
    FROM jt_memo.entries e LEFT JOIN jt_memo.embeddings v ON v.entry_id = e.id
"""


def everything(world, declared, provider, models):
    return [*_statements(world, declared), *_vectors(world, provider, models), *_doctor(world), *_logs(world)]


def _statements(world, declared):
    """`declared` says of each statement whether a hook spooled it."""
    seen = set()
    for content, status, submissions in world.sql(_STORED):
        if content in seen or submissions != 1:
            yield f"stored more than once: {content}"
        if content not in declared:
            yield f"never declared: {content}"
        if status != "asserted":
            yield f"lost its evidence: {content}"
        seen.add(content)
    yield from (f"lost: {content}" for content, is_spooled in declared.items() if is_spooled and content not in seen)
    yield from (f"still in the spool: {path}" for path in spool.waiting(world.profile))


def _vectors(world, provider, models):
    """Each entry has a vector, and each vector is what the model of its space gives that entry's text."""
    model_of = {
        space: next((model for model in models if provider.gave(probe, PROBE_TEXT, *model)), None)
        for space, probe in world.sql("SELECT id, probe::text FROM jt_memo.embedding_spaces")
    }
    for content, space, vector in world.sql(_VECTORS):
        if vector is None:
            yield f"no vector: {content}"
        elif not (model_of[space] and provider.gave(vector, content, *model_of[space])):
            yield f"wrong vector: {content}"


def unfound(declared, look_up):
    """A search that always found nothing would pass every other check."""
    spooled = sorted(content for content, is_spooled in declared.items() if is_spooled)
    for content in random.Random(0).sample(spooled, min(_SAMPLE, len(spooled))):
        for route in ("recall", "search"):
            if content not in look_up(route, content):
                yield f"not found: by {route}, {content}"


def failed_jobs(world):
    """A job may fail for its embedder's answers or for crashing its worker, but not for the database's troubles."""
    for (error,) in world.sql("SELECT error FROM jt_memo.jobs WHERE status IN ('failed', 'partial')"):
        if "embedder" not in error and "worker stopped" not in error:
            yield f"a job failed for another's fault: {error}"


def _doctor(world):
    with world.memory() as memory:
        yield from (f"memo doctor: {check.detail}" for check in memory.doctor().checks if check.status != "ok")


def _logs(world):
    """A traceback is a failure that jth did not expect."""
    text = "".join(path.read_text(errors="replace") for path in world.data_dir.glob("logs/jth.log*"))
    tracebacks = re.findall(r"^Traceback .*\n(?: .*\n)+.*", text, re.MULTILINE)
    yield from {traceback.rpartition("\n")[2]: f"in the log: {traceback}" for traceback in tracebacks}.values()
