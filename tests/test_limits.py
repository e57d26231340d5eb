"""Each documented limit, at its edge and far past it. Generous caps on CPU time and memory stand guard."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from jth import Statement, jsonl
from jth import block as blocks
from rig import patterns
from rig.conversation import Conversation, block, item
from rig.world import contents, eventually

RULE = "Dependencies are installed with pnpm."
MEMORY_BYTES = 768 << 20
# Texts that give masking, folding or the making of terms the most to do.
AWKWARD = ["a.", "password=a ", "://a:", "é*", "ﷺ", "的", "\u0301\u0323", "<!-- jth-memory ", "\n"]


@pytest.fixture
def capped(world):
    """The resident process inherits the caps from the command that starts it."""
    world.launcher = ["sh", "-c", f'ulimit -t 90 && ulimit -d {MEMORY_BYTES >> 10} && exec "$@"', "sh"]
    world.env["OPENBLAS_NUM_THREADS"] = "1"
    yield world
    assert "Traceback" not in world.log()


def add_a_line_larger_than_memory(path):
    """A hole, which takes no room on the disk."""
    with path.open("ab") as file:
        file.truncate(file.tell() + MEMORY_BYTES + (1 << 20))
        file.write(b"\n")


def record(world, session, body):
    return world.jth("memo", "record", "-", "--source-session", session.id, stdin=body)


def test_a_statement(capped):
    def line(text):
        return json.dumps({"text": text}) + "\n"

    longest = "".join(line(f"x{text * 2_000}"[:1_999] + "x") for text in AWKWARD)
    assert len(capped.jth("memo", "remember", "--file", "-", stdin=longest)["entries"]) == len(AWKWARD)
    for text in ("x" * 2_001, "ﷺ" * 5_000_000):
        assert "Line 2: The statement has" in capped.refusal(
            "memo", "remember", "--file", "-", stdin=line(RULE) + line(text)
        )


def test_a_declaration_block(capped):
    session = Conversation(capped).person(RULE)

    def nested(depth):
        return f'{{"items":[{json.dumps(item(RULE))}],"more":{"[" * (depth - 1)}{"]" * (depth - 1)}}}'

    def diagnostic(body):
        return record(capped, session, body)["diagnostic"]

    assert [diagnostic(nested(16)), diagnostic(nested(2)[:-1].ljust(blocks.MAX_BYTES - 1) + "}")] == [None, None]
    assert "larger than 64 KiB" in diagnostic(nested(2)[:-1].ljust(blocks.MAX_BYTES) + "}")
    assert all("deeper than 16" in diagnostic(nested(depth)) for depth in (17, 30_000))

    crowded = json.dumps({"items": [{"text": f"{number:x}"} for number in range(3_000)]}, separators=(",", ":"))
    assert {each["claim_status"] for each in record(capped, session, crowded)["entries"]} == {"candidate"}
    for text in AWKWARD:
        longest = json.dumps(
            {"items": [item(f"x{text * 60_000}".encode()[:30_000].decode(errors="ignore"))]}, ensure_ascii=False
        )
        assert record(capped, session, longest)["submission_id"]


def patient_hook(world, event_file):
    """The hook without its deadline, which a busy machine would reach first."""
    program = "from jth.resident import hook; hook.DEADLINE_SECONDS = 3600; hook.run('codex', None)"
    with event_file.open("rb") as stdin:
        done = subprocess.run(
            [*world.launcher, sys.executable, "-c", program], stdin=stdin, env=world.env, capture_output=True
        )
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


def test_a_prompt_is_searched_only_at_its_ends(capped):
    names = ["zanzibar", "quokka", "marzipan"]
    statements = [f"The {name} listens on port {number}000." for number, name in enumerate(names, 1)]
    capped.memory().remember_many(map(Statement, statements))
    filler = "ﷺ a.b " * 1_000_000
    prompt = f"\n{filler}\n".join(f"The {name} port?" for name in names)
    (event := capped.root / "event.json").write_text(
        json.dumps(Conversation(capped).event("UserPromptSubmit", prompt=prompt))
    )
    cued = patient_hook(capped, event)
    assert [name in cued for name in names] == [True, False, True]
    found = capped.jth("memo", "recall", f" {filler[:9_000]} ".join(names))
    assert sorted(contents(found)) == sorted(statements[::2])


def test_a_hook_event(capped):
    reply = "A line of the reply.\n" * 1_000_000 + block(item(RULE))
    stop = Conversation(capped).person(RULE).event("Stop", last_assistant_message=reply)
    (event := capped.root / "event.json").write_text(json.dumps(stop).ljust(32 << 20))
    assert patient_hook(capped, event) == ""
    add_a_line_larger_than_memory(event)
    assert patient_hook(capped, event) == ""
    over, within = (job["diagnostic"] for job in capped.jth("memo", "work")["jobs"])
    assert ("larger than 32 MiB" in over, within, contents(capped.memory().list())) == (True, None, [RULE])


@pytest.mark.parametrize(
    "command", ["memo send --extract", "flow policy", "flow checkpoint", "memo recover 0123abcd"], ids=str
)
def test_json_input(capped, command):
    path = capped.root / "input.json"

    def refusal(content):
        path.write_text(content)
        return capped.refusal(*command.split(), path)

    assert all("deeper than 32" in refusal('{"a":' * depth + "1" + "}" * depth) for depth in (33, 5_000_000))
    assert "deeper than 32" not in refusal('{"a":' * 32 + "1" + "}" * 32)
    assert "32 MiB" not in refusal(json.dumps({"a": ["\0 and some words" * 10] * 150_000}).ljust(jsonl.MAX_LINE_BYTES))
    add_a_line_larger_than_memory(path)
    assert "larger than 32 MiB" in capped.refusal(*command.split(), path)


def test_a_json_lines_file_is_streamed(capped):
    add_a_line_larger_than_memory(path := capped.root / "statements.jsonl")
    with path.open("a") as file:
        print(json.dumps({"text": RULE}), file=file)
    stored = capped.jth("memo", "remember", "--file", path)
    assert (len(stored["entries"]), stored["warnings"]) == (1, ["Line 1 is longer than 32 MiB and was skipped."])


def test_a_transcript_is_streamed(capped):
    session = Conversation(capped).person(RULE)
    add_a_line_larger_than_memory(session.path)
    for text in AWKWARD:
        session.tool(text * 100_000, text * 200_000)
    session.tool("make", "ﷺ" * 5_000_000)
    session.tool("make", f"{'password=a ' * 1_000_000} the build has passed {'://a:' * 2_000_000}")
    body = json.dumps(
        {"items": [item(RULE), item("It builds.", "the build has passed", "tool_observation"), item("Never said.")]}
    )
    assert [each["claim_status"] for each in record(capped, session, body)["entries"]] == [
        "asserted",
        "observed",
        "candidate",
    ]
    assert "over 32 MiB" in capped.log()


def test_recent_evidence_is_found_without_reading_the_rest(capped):
    session = Conversation(capped)
    add_a_line_larger_than_memory(session.path)
    session.tool("make", "compiling\n" * 100_000).person(RULE).stop(block(item(RULE)))
    eventually(lambda: contents(capped.jth("memo", "list")) == [RULE])
    assert "over 32 MiB" not in capped.log()


@contextmanager
def cpu_cap(seconds):
    def stop(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def is_linear(pattern, methods, seconds=10):
    """At this length a linear pattern needs well under a second, and a quadratic one far more than the cap."""
    try:
        with cpu_cap(seconds):
            for text in patterns.worst_texts(pattern, methods, 300_000):
                patterns.run(pattern, methods, text)
    except TimeoutError:
        return False
    return True


def test_no_pattern_takes_more_than_linear_time():
    found = list(patterns.in_source())
    # Each of these looks for one escaped literal.
    assert [source for _, source, _ in found if isinstance(source, str)] == ["recurrence", "re.escape(word)"]
    assert {"jth.masking._ASSIGNMENT[0]", "jth.memo.claims._SHAPES[9]"} < {place for place, _, _ in found}
    assert [place for place, each, methods in found if not isinstance(each, str) and not is_linear(each, methods)] == []


@pytest.mark.parametrize("pattern", [r"\s+$", r"BEGIN.*?END", r"key=(\w+)+;", r"<tag [^>]*\d+x>"])
def test_a_pattern_that_backtracks_is_caught(pattern):
    assert not is_linear(re.compile(pattern), {"search"}, seconds=0.5)
