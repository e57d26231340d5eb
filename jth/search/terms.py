"""Text to terms, alike for entries and queries. PostgreSQL's parser handles neither Chinese nor code."""

import re
import sys
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

from msgspec import Struct

from jth.masking import MASK
from jth.search import words

# Han, kana and hangul.
CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
_MAX_TERM_CHARS = 64
_CONTEXT_WEIGHT = 0.5

_WORD = rf"[^\W_{CJK}]+"
_RUN = re.compile(rf"([{CJK}]+)|({_WORD}(?:[_./-]+{_WORD})*(?:\+\+|#(?!\w))?)")
_CONTRACTION = re.compile(r"\b(?:can|won)['’]t\b|(?<=\w)(?:n['’]t|['’](?:s|d|m|re|ve|ll))\b", re.IGNORECASE)
_SEGMENT_EDGE = re.compile(r"[./-]+")
_NO_JOINERS = str.maketrans("", "", "_./-")
_PART_EDGE = re.compile(r"_+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=\D)|(?<=\D)(?=\d)")
_SENTENCE_END = re.compile(r"[.!?;](?=\s)|[\n。！？；]")

if sys.version_info < (3, 15):
    from Stemmer import Stemmer

    _stemmer = Stemmer("english", 0)
else:  # PyStemmer has no wheel for it yet; this is the same algorithm in Python
    from snowballstemmer.english_stemmer import EnglishStemmer

    _stemmer = EnglishStemmer()
_stemmer_lock = threading.Lock()


class Term(Struct, frozen=True, gc=False):
    text: str
    written: str
    # False for one character out of a longer Chinese run, which says too little to be a match alone.
    is_word: bool = True


def terms(text: str) -> Iterator[Term]:
    text = _CONTRACTION.sub("", unicodedata.normalize("NFKC", text.replace(MASK, " ")))
    for ideographs, token in _RUN.findall(text):
        yield from _ideograph_terms(ideographs) if ideographs else _token_terms(token[: 4 * _MAX_TERM_CHARS])


def entry_weights(content: str, quote: str | None, occurred_at: datetime | None) -> dict[str, float]:
    """Each term of an entry, with how much it counts."""
    weights: dict[str, float] = defaultdict(float)
    date = f"{words.MONTHS[occurred_at.month - 1]} {occurred_at.year}" if occurred_at else ""
    context = f"{quote if quote and quote != content else ''} {date}"
    for text, weight in ((content, 1.0), (context, _CONTEXT_WEIGHT)):
        for term in terms(text):
            weights[term.text] += weight
    return weights


def query_terms(text: str) -> list[Term]:
    """The distinct terms of a query."""
    distinct: dict[str, Term] = {}
    for term in terms(text):
        if term.is_word or term.text not in distinct:
            distinct[term.text] = term
    return list(distinct.values())


def sentence_terms(text: str) -> list[list[Term]]:
    """The terms of each distinct sentence that has any."""
    return [found for sentence in dict.fromkeys(_SENTENCE_END.split(text)) if (found := query_terms(sentence))]


def is_mostly_chinese(text: str) -> bool:
    runs = _RUN.findall(text)
    return sum(len(ideographs) for ideographs, _ in runs) > 2 * sum(bool(token) for _, token in runs)


def is_small_talk(sentence: list[Term]) -> bool:
    filler = words.SMALL_TALK_CHARACTERS | words.STOP_CHARACTERS
    return all(term.text in _SMALL_TALK or filler.issuperset(term.text) for term in sentence)


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(words.IRREGULAR.get(word, word)))[:_MAX_TERM_CHARS]


def _ideograph_terms(run: str) -> Iterator[Term]:
    # What lies beyond the run's ends counts as a function character.
    stops = [True, *(character in words.STOP_CHARACTERS for character in run), True]
    for index, character in enumerate(run):
        follows_stop, is_stop, precedes_stop = stops[index : index + 3]
        if not is_stop:
            yield Term(character, character, follows_stop and precedes_stop)
        pair = run[index : index + 2]
        if len(pair) == 2 and not (is_stop and precedes_stop) and pair not in words.STOP_PAIRS:
            yield Term(pair, pair, not (is_stop or precedes_stop))


@lru_cache(maxsize=20_000)
def _token_terms(token: str) -> tuple[Term, ...]:
    """`src/getUser.py` gives src, get, user, py, getuser and srcgetuserpy."""
    found: dict[str, Term] = {}
    segments = _SEGMENT_EDGE.split(token)
    parts = [part for segment in segments for part in _PART_EDGE.split(segment)]
    for written in dict.fromkeys((*parts, *segments, token)):
        word = written.translate(_NO_JOINERS).casefold()
        if word and word not in words.STOP_WORDS:
            term = stem(word)
            found.setdefault(term, Term(term, written, len(term) > 1 or written == token))
    return tuple(found.values())


_SMALL_TALK = frozenset(term.text for term in terms(words.SMALL_TALK))
