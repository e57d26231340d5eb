"""Putting a session's events and steps together into spans, with OpenInference's attributes."""

import hashlib
import logging
import operator

from msgspec import Struct, field

from jth.hosts import capture
from jth.masking import mask
from jth.monitor import steps
from jth.monitor.events import Attributes, Cursor, Event, Span, Step, Tokens
from jth.text import cut, storable

_REMEMBERED = 20
_RECALLS = {"SessionStart": "jth.briefing", "UserPromptSubmit": "jth.recall"}
_MISHAPS = ("timed_out", "database_unreachable", "failed")

log = logging.getLogger(__name__)


class _Turn(Struct):
    start: float
    end: float
    tokens: Tokens | None = None
    model: str | None = None
    is_closed: bool = False


class Tracer(Struct):
    """One session's state between events. Only turns in which a hook fired are traced."""

    cursor: Cursor = field(default_factory=Cursor)
    turns: dict[str, _Turn] = {}
    # A briefing comes before the turn that it belongs to has an id.
    early: list[Step] = []

    def take(self, event: Event) -> list[Span]:
        if event.name == "Stop":
            return [] if event.is_subagent else self._stop(event)
        spans = self._prompt(event) if event.name == "UserPromptSubmit" and not event.is_subagent else []
        step, latest = _own_step(event), next(reversed(self.turns), None)
        is_mid_turn = event.name != "SessionStart" or (event.is_compaction and self._open())
        step.turn = event.turn if event.turn in self.turns else latest if is_mid_turn else None
        if step.turn is None:
            self.early = [*self.early, step][-_REMEMBERED:]
            return spans
        return [*spans, self._child(event, step)]

    def _prompt(self, event: Event) -> list[Span]:
        """What is typed during a turn has that turn's id. Any other turn that is still open was interrupted."""
        if event.turn is None or event.turn in self.turns:
            return []
        spans = []
        if interrupted := self._open():
            spans = self._read(event, None) + [self._close(event, turn, "interrupted") for turn in interrupted]
        elif not self.turns:  # all before this is from before the monitor
            self.cursor = Cursor(event.length, event.turn)
        self.cursor.model = event.model or self.cursor.model
        return spans + self._begin(event, event.turn)

    def _stop(self, event: Event) -> list[Span]:
        if event.turn is None:
            return []
        spans = [] if event.turn in self.turns else self._begin(event, event.turn)
        spans += self._read(event, event.turn)
        self.turns[event.turn].end = max(self.turns[event.turn].end, event.end)
        for turn in self._open():
            spans.append(self._close(event, turn, "completed" if turn == event.turn else "interrupted"))
        return spans

    def _open(self) -> list[str]:
        return [name for name, turn in self.turns.items() if not turn.is_closed]

    def _begin(self, event: Event, turn: str) -> list[Span]:
        self.turns = dict([*self.turns.items(), (turn, _Turn(event.start, event.end))][-_REMEMBERED:])
        early, self.early = self.early, []
        # Claude Code briefs at launch, maybe long before the first prompt, and that wait is no part of the turn.
        for step in early:
            step.turn = turn
        return [_child_span(event, step) for step in early]

    def _read(self, event: Event, turn: str | None) -> list[Span]:
        path = capture.reader(event.host).locate(event.session, event.transcript)
        try:
            found = steps.read(event.host, path, self.cursor, turn, event.length) if path else []
        except OSError as error:
            log.warning("A turn is traced without its transcript: %s", error)
            return []
        return [self._child(event, step) for step in found if step.turn in self.turns]

    def _child(self, event: Event, step: Step) -> Span:
        turn = self.turns[str(step.turn)]
        turn.start, turn.end = min(turn.start, step.start), max(turn.end, step.end)
        if step.kind == "LLM":
            turn.model = step.name
        if step.tokens:
            turn.tokens = Tokens(*map(operator.add, turn.tokens, step.tokens)) if turn.tokens else step.tokens
        return _child_span(event, step)

    def _close(self, event: Event, name: str, outcome: str) -> Span:
        turn = self.turns[name]
        turn.is_closed = True
        facts: Attributes = {"jth.outcome": outcome}
        if model := turn.model or event.model:
            facts["jth.model"] = model
        if turn.tokens:  # not as `llm.token_count`, which collectors add up over a trace
            facts |= {f"jth.tokens.{kind}": count for kind, count in turn.tokens._asdict().items()}
        return _span(event, Step(name, "", "AGENT", f"{event.host} turn", turn.start, turn.end), facts)


def _own_step(event: Event) -> Step:
    kind, name = (
        ("CHAIN", "jth.intake") if event.name == "intake" else ("RETRIEVER", _RECALLS.get(event.name, "jth.dead_end"))
    )
    failed = event.facts.get("outcome") in _MISHAPS
    return Step(None, event.id or repr(event.start), kind, name, event.start, event.end, failed, facts=event.facts)


def _child_span(event: Event, step: Step) -> Span:
    facts: Attributes = {f"jth.{name}": value for name, value in step.facts.items()}
    if step.kind == "TOOL":
        facts["tool.name"] = step.name
    elif step.kind == "LLM" and step.name:
        facts["llm.model_name"] = step.name
    if tokens := step.tokens:
        facts |= {
            "llm.token_count.prompt": tokens.input,
            "llm.token_count.prompt_details.cache_read": tokens.cached,
            "llm.token_count.prompt_details.cache_write": tokens.cache_written,
            "llm.token_count.completion": tokens.output,
            "llm.token_count.total": tokens.input + tokens.output,
        }
    return _span(event, step, facts)


def _span(event: Event, step: Step, facts: Attributes) -> Span:
    """Ids derive from the hosts' own, so that whatever is sent twice is recognised."""
    turn = event.host, event.session, step.turn
    shared = {"session.id": event.session, "jth.turn_id": str(step.turn), "jth.host": event.host}
    attributes = facts | shared | {"openinference.span.kind": step.kind}
    return Span(
        project=_label(event.project),
        trace_id=_digest(16, turn),
        id=_digest(8, (*turn, step.kind, step.id)),
        parent_id=None if step.kind == "AGENT" else _digest(8, (*turn, "AGENT", "")),
        name=_label(step.name) or step.kind.lower(),
        start=step.start,
        end=max(step.start, step.end),
        failed=step.failed,
        attributes={name: _label(value) if isinstance(value, str) else value for name, value in attributes.items()},
    )


def _digest(size: int, parts: tuple[str | None, ...]) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=size).hexdigest()


def _label(name: str) -> str:
    return cut(mask(storable(name)), 200)
