"""Reading a statement as a frame (what it is about) and a stance (its values, and whether it is negated).

Two statements with one frame and opposed stances probably conflict, and with equal stances probably repeat
each other. Frames are compared for equality, so they can be indexed and no search compares all pairs.
"""

import re
import unicodedata
from hashlib import blake2b
from typing import NamedTuple

from jth.search import choices
from jth.search.terms import CJK, stem

# Longer statements say several things, and seldom share a whole frame.
_MAX_CHARS = 300
_TOKEN = re.compile(
    rf"{choices.CHINESE_PHRASES}|[{CJK}]|[<>≤≥!]=|[<>≤≥]|(?<!\S)-(?=\d)|\d+(?:[.:]\d+)*|[^\W\d_{CJK}][^\W{CJK}]*(?:[./-][^\W{CJK}]+)*(?:\+\+|#)?"
)
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_DENIAL = re.compile(r"\bcan't|\bcannot|\bwon't|n't\b|\bno longer\b", re.IGNORECASE)
_CONTRAST = re.compile(
    r"(?:[,;] ?(?:and )?(?:not|never)| instead of| rather than|,? ?而不是|,? ?而非|,不(?:要|使?用|是))[^,;]{1,30}$"
)


class Reading(NamedTuple):
    frame: int
    # For each sort of value, such as `number` or `indentation`, those that are named, in order.
    values: dict[str, tuple[str, ...]]
    is_negated: bool
    # Its words in order, which "A calls B" and "B calls A" do not share.
    wording: tuple[str, ...]


def read(statement: str) -> Reading | None:
    if len(statement) > _MAX_CHARS:
        return None
    text = unicodedata.normalize("NFKC", statement).strip(" .。!").replace("’", "'")
    text = _DENIAL.sub(" not ", _CONTRAST.sub("", text))
    tokens = _TOKEN.findall(text)
    wording: list[str] = []
    values: dict[str, tuple[str, ...]] = {}
    is_negated = False
    for index, token in enumerate(tokens):
        word = choices.SYNONYMS.get(token.lower(), token.lower())
        if word in choices.NEGATIONS:
            is_negated = not is_negated
        elif (
            word in choices.UNITS
            and index
            and _NUMBER.fullmatch(amount := choices.SYNONYMS.get(tokens[index - 1].lower(), tokens[index - 1]))
            and "number" in values
        ):
            values["number"] = (
                *values["number"][:-1],
                f"{float(amount) * choices.UNITS[word]:g} {'B' if word.endswith('b') else 's'}",
            )
        elif value := _value(word, tokens, index):
            values[value[0]] = (*values.get(value[0], ()), value[1])
        elif word not in choices.FILLERS and (root := stem(word)) not in choices.FILLERS:
            wording.append(root)
    words = set(wording)
    for sort in values:
        words -= choices.TOPIC_WORDS.get(sort, set())
    if not words and not values.keys() & choices.SPEAK_FOR_THEMSELVES:
        return None
    # Where several values can hold at once, each is part of what the statement is about.
    sorts = values.items() if words & choices.ADDITIVE else values.keys()
    frame = blake2b(repr((sorted(words), sorted(map(str, sorts)))).encode(), digest_size=8).digest()
    return Reading(
        int.from_bytes(frame, signed=True), values, is_negated, tuple(word for word in wording if word in words)
    )


def disagreement(first: Reading, second: Reading) -> str | None:
    """How two statements with one frame disagree, if they do."""
    differing = [sort for sort in first.values if first.values[sort] != second.values.get(sort)]
    if first.is_negated != second.is_negated:
        return None if differing else "one denies what the other says"
    # "Never npm" and "never yarn" can both hold; so can two statements that differ in a subject and its value.
    if first.is_negated or len(differing) != 1:
        return None
    ours, theirs = first.values[differing[0]], second.values.get(differing[0], ())
    changed = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    if len(ours) != len(theirs) or len(changed) != 1:
        return None
    shorter, longer = sorted(changed[0], key=len)
    return None if longer.startswith(f"{shorter}.") else " against ".join(changed[0])  # version 18.3 is a version 18


def _value(word: str, tokens: list[str], index: int) -> tuple[str, str] | None:
    before = tokens[index - 1].lower() if index else ""
    if word[0].isdigit():
        return None if before in choices.NUMBERED_THINGS else ("number", word)
    if word in choices.SORTS:
        # At the start of a longer statement, a tool's name is the subject: "Redis listens on 6379".
        is_subject = index == 0 and len(tokens) > 2 and choices.SORTS[word] not in choices.SPEAK_FOR_THEMSELVES
        return None if is_subject else (choices.SORTS[word], word)
    if index == len(tokens) - 1 and word.isascii() and before in choices.LINKS:
        is_plain_word = tokens[index].islower() and before.isascii() and word.isalpha()
        return None if is_plain_word and before not in ("called", "named") else ("name", word)
    return None
