"""Random histories, played against a plain model of the rules. Every earlier answer must stay as it was."""

import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from rig.conversation import Conversation, item

PAST, FUTURE = (datetime.now(UTC) + timedelta(days=days) for days in (-1, 1))
VALIDITY = {"current": {}, "expired": {"valid_until": PAST}, "scheduled": {"valid_from": FUTURE}}
FLAGS = [
    dict(zip(("history", "candidates", "archived"), values, strict=True))
    for values in itertools.product((False, True), repeat=3)
]


@dataclass(eq=False)
class Fact:
    id: str
    status: str
    timing: str = "current"
    archived: bool = False
    successor: "Fact | None" = None
    rivals: set = field(default_factory=set)
    held: tuple | None = None

    @property
    def is_alive(self):
        return self.timing in ("current", "scheduled") and self.status != "rejected"

    @property
    def standing(self):
        is_disputed = self.is_alive and any(rival.is_alive for rival in self.rivals)
        state = self.timing if self.timing != "current" else "conflicted" if is_disputed else "active"
        return state, self.status, self.archived

    def apply(self, kind, target):
        for rival in {"conflicts_with": [target], "corrects": [r for r in target.rivals if r.is_alive]}.get(kind, ()):
            if rival is not self:
                self.rivals.add(rival)
                rival.rivals.add(self)
        if kind == "corrects":
            target.timing, target.successor = "superseded", self


def visible(standings, history, candidates, archived):
    return {
        entry_id: (state, status, is_archived)
        for entry_id, (state, status, is_archived) in standings.items()
        if (history or state in ("active", "conflicted"))
        and status != "rejected"
        and (candidates or status != "candidate")
        and (archived or not is_archived)
    }


def standings_of(entries):
    return {str(entry.id): (entry.state, entry.claim_status, entry.archived) for entry in entries}


def test_search_read_the_view_and_the_past_all_agree_with_the_model(world, memory):
    projects, words = itertools.count(), itertools.count()

    class History(RuleBasedStateMachine):
        facts = Bundle("facts")

        def __init__(self):
            super().__init__()
            self.project = f"project-{next(projects)}"
            self.known, self.past = [], []

        def add(self, stored, status, **fields):
            assert stored.claim_status == status
            self.known.append(Fact(stored.id, status, **fields))
            return self.known[-1]

        @rule(target=facts, timing=st.sampled_from(["current", "current", *VALIDITY]))
        def remember(self, timing):
            [stored] = memory.remember(f"note {next(words)}", project=self.project, **VALIDITY[timing]).entries
            return self.add(stored, "asserted", timing=timing)

        @rule(target=facts)
        def guess(self):
            reply = f'{{"items": [{item(f"note {next(words)}", basis="agent_inference")}]}}'.replace("'", '"')
            return self.add(
                memory.record(reply, source_session=Conversation(world).id, project=self.project).entries[0],
                "candidate",
            )

        @rule(
            target=facts,
            other=facts,
            kind=st.sampled_from(["corrects", "conflicts_with", "supplements"]),
            timing=st.sampled_from(["current"] * 4 + [*VALIDITY]),
        )
        def change(self, other, kind, timing):
            [stored] = memory.remember(f"note {next(words)}", **{kind: other.id}, **VALIDITY[timing]).entries
            if other.timing == "superseded" or (kind == "corrects" and timing != "current"):
                return self.add(stored, "candidate", timing=timing, held=(kind, other))
            fact = self.add(stored, "asserted", timing=timing)
            fact.apply(kind, other)
            return fact

        @rule(fact=facts, apply_change=st.booleans())
        def approve(self, fact, apply_change):
            apply_change = apply_change and fact.held is not None and fact.timing == "current"
            memory.approve(fact.id, reason="r", evidence="e", apply_change=apply_change)
            fact.status = "verified"
            if fact.held and fact.timing != "superseded":
                kind, target = fact.held
                while target.successor:
                    target = target.successor
                if target.timing != "superseded" and target is not fact:
                    fact.apply("conflicts_with" if kind == "corrects" and not apply_change else kind, target)

        @rule(fact=facts, action=st.sampled_from(["reject", "archive", "restore", "forget"]))
        def decide(self, fact, action):
            getattr(memory, action)(fact.id, reason="r")
            changed = {"reject": ("status", "rejected"), "forget": ("timing", "superseded")}
            setattr(fact, *changed.get(action, ("archived", action == "archive")))

        @invariant()
        def the_present_agrees(self):
            expected = {fact.id: fact.standing for fact in self.known}
            self.agrees(expected, None, FLAGS)
            self.past.append((datetime.now(UTC), expected))

        def agrees(self, expected, moment, flag_sets):
            for flags in flag_sets:
                found = memory.search("note", limit=50, project=self.project, as_of=moment, **flags)
                assert standings_of(found) == visible(expected, **flags)
            assert standings_of(memory.list(project=self.project, as_of=moment)) == visible(expected, **FLAGS[0])
            assert standings_of(memory.read(each, level="summary", as_of=moment) for each in expected) == expected

        def teardown(self):
            rows = world.sql("SELECT * FROM jt_memo.entry_states WHERE %s = ANY(project_ids)", self.project)
            assert standings_of(rows) == {fact.id: fact.standing for fact in self.known}
            for moment, expected in self.past:
                self.agrees(expected, moment, [FLAGS[0], FLAGS[-1]])

    run_state_machine_as_test(
        History, settings=settings(max_examples=20, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    )
    assert {kind for (kind,) in world.sql("SELECT kind FROM jt_memo.entry_relations")} == {
        "correction",
        "supplement",
        "conflict",
    }
    assert [check for check in memory.doctor().checks if check.status != "ok"] == []
