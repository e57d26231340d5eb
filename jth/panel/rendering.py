"""The templates and their filters. Filters return plain text, never markup, so that escaping has no exceptions."""

import re
from datetime import datetime
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from jth.memo.ids import SHORT
from jth.records import Source, Summary
from jth.search.terms import CJK, terms
from jth.text import counted, cut, printable

_CONTEXT_CHARS = 400
_WORD = re.compile(rf"[^\W_{CJK}]+")
_IDEOGRAPH = re.compile(f"[{CJK}]")

# Stretches of a text, each with whether it is highlighted.
Runs = list[tuple[str, bool]]


def matches(text: str, words: list[str]) -> Runs:
    """Highlight what a search matched: any form of a word, and Chinese as it was written."""
    stems = {term.text for word in words for term in terms(word)}
    spans = [word.span() for word in _WORD.finditer(text) if any(term.text in stems for term in terms(word[0]))]
    spans += [found.span() for word in words if _IDEOGRAPH.match(word) for found in re.finditer(re.escape(word), text)]
    marked = {place for start, end in spans for place in range(start, end)}
    return [
        ("".join(text[place] for place in run), is_marked)
        for is_marked, run in groupby(range(len(text)), marked.__contains__)
    ]


def phrases(words: list[str]) -> str:
    """Chinese is matched two characters at a time, which reads better joined up again."""
    joined: list[str] = []
    for word in words:
        if joined and _IDEOGRAPH.match(word) and len(word) == 2 and joined[-1].endswith(word[0]):
            joined[-1] += word[1]
        else:
            joined.append(word)
    return ", ".join(joined)


def quoted(source: Source, *, whole: bool = False) -> Runs:
    """Highlight a quote in its message; unless `whole`, in the part around it."""
    before, quote, after = source.text.partition(source.quote) if source.quote else (source.text, "", "")
    if not whole:
        before, after = cut(before[::-1], _CONTEXT_CHARS)[::-1], cut(after, _CONTEXT_CHARS)
    return [(before, False), (quote, bool(quote)), (after, False)]


def audience(entry: Summary) -> str:
    names = {"user": "you", "current_task": "one session", "unspecified": "no scope"}
    return names.get(entry.scope) or " + ".join(entry.project_ids or entry.business_ids)


def when(time: datetime) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M")


def _shown(value: object) -> object:
    """Spell out the characters that would reorder a page's text. What a macro made has been through here."""
    return printable(value) if type(value) is str else value


TEMPLATES = Environment(
    loader=PackageLoader("jth.panel"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {each.__name__: each for each in (matches, phrases, quoted, audience, when, counted, cut)}
TEMPLATES.filters |= {"short": lambda full_id: full_id[:SHORT], "grouped": "{:,}".format}
