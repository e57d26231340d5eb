"""Seeded properties of the parsers, on inputs that are nearly right: wholly random ones never get far."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jth.memo import declaration, evidence
from jth.memo.drafts import Message
from rig import promises
from rig.conversation import Conversation

characters = st.characters(exclude_categories=()) | st.sampled_from("\0\ud800\r\n\"'\\<*ßİﷺ\u0301\u0323\u0345")
texts = st.text(characters, max_size=12)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)


@st.composite
def spliced(draw, examples):
    """An example, with stretches replaced by other text or by other parts of itself."""
    text = draw(st.sampled_from(examples))
    for _ in range(draw(st.integers(0, 4))):
        start, source = (draw(st.integers(0, len(text))) for _ in range(2))
        new = draw(texts | st.just(text[source : source + 20]))
        text = text[:start] + new + text[start + draw(st.integers(0, 8)) :]
    return text


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@st.composite
def reshaped(draw, document):
    """A JSON document, with some of its values replaced by any others."""
    document = json.loads(json.dumps(document))
    for _ in range(draw(st.integers(1, 3))):
        found = list(places(document))
        holder, key = found[draw(st.integers(0, len(found) - 1))]
        holder[key] = draw(json_values)
    return document


@pytest.mark.parametrize("promise", promises.EXAMPLES, ids=lambda promise: promise.__name__)
@given(data=st.data())
def test_promises_hold_for_damaged_text(promise, data):
    promise(data.draw(spliced(promises.EXAMPLES[promise])))


@given(reshaped(promises.RECORDS))
def test_a_transcript_of_any_shape_can_be_read(records):
    promises.of_transcripts("\n".join(map(json.dumps, records)))


@given(st.dictionaries(st.sampled_from([*declaration.Item.__struct_fields__, "other"]), json_values))
def test_any_item_is_either_kept_or_reported(fields):
    parsed = declaration.parse(json.dumps({"items": [fields]}))
    assert len(parsed.items) + len(parsed.problems) == 1


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(document=reshaped(promises.DECLARATION))
def test_the_database_takes_a_declaration_of_any_shape(world, memory, document):
    """Otherwise it would stay in the spool for good."""
    promises.of_declarations(body := json.dumps(document))
    receipt = memory.record(body, source_session=Conversation(world).person("we only use pnpm").id)
    assert len(receipt.entries) == len(declaration.parse(body).items)


PHRASES = ["use a cache here", "that sounds right", "ok", "see src/a.py", "something else"]
BASES = ["user_statement", "user_confirmed", "tool_observation", "agent_inference"]
phrases = st.sampled_from(PHRASES)
items = st.builds(
    declaration.Item, text=phrases, basis=st.sampled_from(BASES), quote=phrases, confirmation_quote=phrases
)


@given(
    st.lists(items, min_size=1, max_size=3),
    st.lists(st.tuples(st.sampled_from(["user", "assistant", "tool", "call"]), phrases), max_size=20),
    st.integers(0, 20),
)
def test_trying_the_end_first_finds_the_same_evidence(declared, said, start):
    messages = [Message(role, text, str(number)) for number, (role, text) in enumerate(said)]
    plain, hasty = evidence.Inquiry(declared), evidence.Inquiry(declared)
    hasty.read(lambda: messages[start:], is_whole=False)
    for inquiry in (plain, hasty):
        inquiry.read(lambda: messages, is_whole=True)
    assert evidence.bind(hasty, promises.ORIGIN) == evidence.bind(plain, promises.ORIGIN)
