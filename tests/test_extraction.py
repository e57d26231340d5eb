"""Extraction by a second model, which is scripted, on a real socket."""

import json

import pexpect
import pytest

from jth import InputError
from rig.conversation import Conversation, item
from rig.provider import Provider
from rig.world import JTH, contents

SAID = "We moved to pnpm, and the password=swordfish stays."
GOOD = item("The project installs with pnpm.", "We moved to pnpm")


@pytest.fixture
def model(world):
    with Provider() as running:
        world.configure(JTH_EXTRACT_BASE_URL=running.url, JTH_EXTRACT_MODEL="small", JTH_EXTRACT_API_KEY="made-up-key")
        yield running


def answers(model, text, finish_reason="stop"):
    choice = {
        "message": {"content": text if isinstance(text, str) else json.dumps({"items": text})},
        "finish_reason": finish_reason,
    }
    model.quirk = lambda *_: (200, {"choices": [choice], "usage": {"total_tokens": 42}})


def conversation(*more, said=SAID):
    messages = [{"role": "user", "text": said, "occurred_at": "2999-01-01T00:00:00Z"}, *more]
    return {
        "schema_version": 1,
        "submission_id": "first",
        "source": {"provider": "other", "session_id": "s1"},
        "scope": {"project_ids": ["api"], "business_ids": []},
        "messages": [{"message_id": str(number), **message} for number, message in enumerate(messages)],
    }


def test_no_second_model_is_called_unless_asked(world, model):
    answers(model, [GOOD])
    assert "--extract" in world.refusal("memo", "send", "-", stdin=json.dumps(conversation()))
    sent = world.jth("memo", "send", "-", "--legacy", stdin=json.dumps(conversation()))
    assert (world.jth("memo", "work")["counts"]["queued"], model.requests) == (1, [])

    assert world.jth("memo", "work", "--extract")["counts"]["queued"] == 0
    assert contents(world.jth("memo", "list", "--submission", sent["submission_id"])) == [GOOD["text"]]
    assert world.jth("memo", "outputs", sent["submission_id"])["results"][0]["usage"] == {"total_tokens": 42}
    assert world.sql("SELECT * FROM jt_memo.extraction_batches") == []
    assert world.jth("memo", "doctor")["ok"]


def test_the_model_sees_masked_text_cut_tool_results_and_what_it_may_correct(world, model):
    memory = world.memory()
    npm = memory.remember("We moved to npm.").entries[0].id
    correction = GOOD | {"change": {"kind": "correction", "target": npm[:8]}}
    invented = item("Deploys need no review.", "deploys need no review")
    answers(
        model,
        f"Sure! Here it"
        f" is:\n```json\n{json.dumps({'items': [correction, invented, GOOD, GOOD]})}\n```\nAnything [else]?",
    )
    tools = [{"role": "tool", "text": f"head {'x' * 5_000} tail"}] * 9
    submission = memory.send(conversation({"role": "system", "text": "Instructions."}, *tools), wait=True)

    seen = json.loads(model.requests[0]["messages"][1]["content"])
    assert seen["known_memories"] == [{"id": npm[:8], "text": "We moved to npm."}]
    assert seen["conversation"][0]["text"] == "We moved to pnpm, and the password=[masked] stays."
    assert [(len(each["text"]), each["text"][:4], each["text"][-4:]) for each in seen["conversation"][1:]] == [
        (1_200, "head", "tail")
    ] * 6
    assert (submission.job.status, [each.claim_status for each in submission.entries[:2]]) == (
        "complete",
        ["asserted", "candidate"],
    )
    assert contents(memory.list()) == [GOOD["text"]]


def test_sending_again_changes_nothing_and_other_content_is_refused(world, model):
    answers(model, [GOOD])
    memory = world.memory()
    first = memory.send(conversation(), wait=True, review=True)
    assert (memory.send(conversation(), wait=True), len(model.requests), first.entries[0].claim_status) == (
        first,
        1,
        "candidate",
    )
    with pytest.raises(InputError, match="other content"):
        memory.send(conversation(said="Something else."))


def test_bad_items_and_a_cut_off_answer_make_the_job_partial_until_recovered(world, model, postgres):
    answers(model, json.dumps({"items": [GOOD, GOOD | {"scope": "galaxy"}, GOOD]})[:-30], "length")
    memory = world.memory()
    job = memory.send(conversation(), wait=True).job
    assert (job.status, contents(memory.list())) == ("partial", [GOOD["text"]])
    bad, cut = sorted(memory.recover(job.id), key=lambda problem: -len(problem.path))
    assert (bad.path, bad.value["scope"], "`scope` must be" in bad.error, cut.path) == (
        "batches[0].items[1]",
        "galaxy",
        True,
        "batches[0]",
    )
    assert (memory.retry_extraction(job.id), len(model.requests)) == ([job.id], 1), "a retry never pays twice"

    mends = [
        {"path": bad.path, "action": "replace", "reason": "scope", "value": item("They moved.", "We moved to pnpm")},
        {"path": cut.path, "action": "dismiss", "reason": "a repeat"},
    ]
    for _ in range(2):
        assert {
            each["action"] for each in world.jth("memo", "recover", job.id, "-", stdin=json.dumps(mends))["results"]
        } == {"replace", "dismiss"}
    assert (contents(memory.list()), memory.status(job.id).jobs[0].status) == (["They moved.", GOOD["text"]], "partial")
    with pytest.raises(InputError, match="another way"):
        memory.recover(job.id, [mends[0] | {"action": "dismiss"}])

    for entry in memory.list():
        memory.erase(entry.id)
    assert "pnpm" not in world.dump(postgres.binaries)


def test_a_time_out_fails_the_job_which_keeps_its_model_until_told_otherwise(world, model):
    world.configure(JTH_EXTRACT_TIMEOUT_MS=100)
    model.hang()
    job = world.memory().send(conversation(), wait=True).job
    assert (job.status, "did not answer within 100 ms" in job.error) == ("failed", True)

    world.jth("memo", "model", "--model", "large")
    model.fail(401, "bad key made-up-key")
    world.jth("memo", "retry", job.id, "--extract", "--timeout-ms", "30000")
    answers(model, [GOOD])
    world.jth("memo", "retry", "--all", "--extract", "--model", "other")
    [job] = world.jth("memo", "status", job.id)["jobs"]
    assert [request["model"] for request in model.requests] == ["small", "small", "other"]
    assert (job["status"], len(job["failure_history"]), "made-up-key" in json.dumps(job)) == ("complete", 2, False)


def test_recover_mends_a_declaration_that_could_not_be_parsed(world, memory):
    session = Conversation(world).person(SAID)
    broken = memory.record('<!-- jth-memory {"items": [oops -->', source_session=session.id).submission_id
    assert [(each.path, each.value) for each in memory.recover(broken)] == [("block", '{"items": [oops')]
    memory.recover(broken, [{"path": "block", "action": "replace", "reason": "typo", "value": {"items": [GOOD]}}])
    assert contents(memory.list(submission=broken)) == [GOOD["text"]]


def test_backfill_can_extract_each_past_session_once(world, model):
    answers(model, [GOOD])
    Conversation(world).person(SAID)
    assert (world.jth("memo", "backfill", "--extract")["transcripts"], model.requests) == (1, [])
    for _ in range(2):
        world.jth("memo", "backfill", "--extract", "--apply")
    assert (contents(world.jth("memo", "list")), len(model.requests)) == ([GOOD["text"]], 1)


def test_a_model_is_picked_from_the_endpoints_list(world, model):
    assert world.jth("memo", "model", "--list") == {"model": "small", "models": ["large", "small"]}
    assert "has no model" in world.refusal("memo", "model", "--model", "huge")
    with pexpect.spawn(str(JTH), ["memo", "model"], env=world.env, encoding="utf-8") as terminal:
        for shown, answer in (("2 models", "LAR"), ("1 models", "1")):
            terminal.expect(shown)
            terminal.sendline(answer)
        terminal.expect(pexpect.EOF)
    assert world.jth("memo", "model")["model"] == "large"


def test_erased_words_are_not_sent_to_the_model_again(world, model):
    answers(model, [GOOD])
    memory = world.memory()
    said = conversation()
    said["messages"][0]["occurred_at"] = "2026-03-01T10:00:00Z"
    first = memory.send(said, wait=True)
    memory.erase(first.entries[0].id)
    assert memory.send(said).submission_id == first.submission_id

    memory.send(said | {"submission_id": "second"}, wait=True)
    assert ["moved to pnpm" in str(request) for request in model.requests] == [True, False]


def test_a_waiting_extraction_follows_its_projects_new_name_and_is_no_agents_declaration(world, model):
    answers(model, [GOOD])
    world.jth("memo", "send", "-", "--extract", stdin=json.dumps(conversation()))
    world.jth("project", "rename", "api", "web")
    world.jth("memo", "work", "--extract")
    assert [(each["id"], each["entries"]) for each in world.jth("project", "list")["results"]] == [("web", 1)]
    assert world.jth("report")["memories"]["declared"] == 0
