"""Finding a quote in a message, despite white space, case, Unicode form, quotation marks and emphasis."""

import re
import unicodedata
from collections.abc import Iterator

from jth.masking import Span
from jth.search.terms import CJK

MIN_CHARS = 8
_MARKS = "*_~`'\"‘’‚‛“”„‟«»‹›「」『』〝〞\u200b\u200c\u200d\u2060\ufeff\u00ad"
_IGNORED = re.compile(rf"[\s{_MARKS}]+")
_IGNORED_ASCII = bytes(code for code in range(128) if _IGNORED.match(chr(code)))
_CJK = re.compile(f"[{CJK}]")
_INSIDE_WORD = re.compile(rf"(?<=[^\W_{CJK}])(?:[^\W_{CJK}]|['’]t\b)|(?<=\d)[.,]\d|(?<=\d[.,])\d")
# Normalising can grow a text 18-fold and sorts accents in quadratic time, so it gets a little at once.
_PIECE = re.compile(r"(?s).{1,1024}[\u0300-\u036f]{0,30}")
_END_PUNCTUATION = ".!,。"
_STRIDE = 512
# A quote this long may have been cut to fit its limit, in the middle of a word.
_MAY_END_MID_WORD = 200
_MAX_FALSE_STARTS = 50


def fold(text: str) -> str:
    """Each character folds to the same length wherever it stands, which is how a place in the fold is traced back."""
    if text.isascii():
        return _without_ignored_ascii(text.lower())
    return "".join(_fold_piece(piece[0]) for piece in _PIECE.finditer(text))


def _fold_piece(piece: str) -> str:
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", piece).casefold())
    return _IGNORED.sub("", _without_ignored_ascii(plain))


def _without_ignored_ascii(text: str) -> str:
    """Most of what is ignored, at a fraction of the pattern's cost."""
    return text.encode(errors="surrogatepass").translate(None, _IGNORED_ASCII).decode(errors="surrogatepass")


class Quote:
    def __init__(self, written: str) -> None:
        self.folded = fold(written)
        self._written_chars = len(written)
        plain = " ".join(re.sub(f"[{_MARKS}]", "", written).split())
        # A Chinese character says about as much as two letters.
        self.is_short = len(plain) + len(_CJK.findall(plain)) < MIN_CHARS

    def find(self, text: str, folded_text: str) -> Span | None:
        """Where the real words stand. A short quote has to be the whole message."""
        if self.is_short:
            whole = self.folded and folded_text.rstrip(_END_PUNCTUATION) == self.folded.rstrip(_END_PUNCTUATION)
            return (len(text) - len(text.lstrip()), len(text.rstrip())) if whole and folded_text else None
        return next(self._occurrences(text, folded_text, _MAX_FALSE_STARTS), None)

    def find_all(self, text: str) -> list[Span]:
        return [] if self.is_short else list(self._occurrences(text, fold(text), len(text)))

    def _occurrences(self, text: str, folded_text: str, tries: int) -> Iterator[Span]:
        position, index, reached = -1, 0, 0
        for _ in range(tries):
            if (position := folded_text.find(self.folded, position + 1)) < 0:
                return
            index, reached = _walk(text, index, reached, position)
            end = _walk(text, index, reached, position + len(self.folded) - 1)[0] + 1
            # "npm install" is not in "pnpm install", nor "port 543" in "port 5432".
            ends_well = self._written_chars >= _MAY_END_MID_WORD or not _INSIDE_WORD.match(text, end)
            if ends_well and not _INSIDE_WORD.match(text, index):
                yield _with_paired_marks(text, index, end)


def _walk(text: str, index: int, reached: int, position: int) -> tuple[int, int]:
    """Go on from a character and its place in the fold, to the character that `position` came from."""
    for step in (_STRIDE, 1):
        while index + step < len(text) and reached + (size := len(fold(text[index : index + step]))) <= position:
            index, reached = index + step, reached + size
    return index, reached


def _with_paired_marks(text: str, start: int, end: int) -> Span:
    """Take in a mark at an edge whose partner is inside: "use **pnpm**", not "use **pnpm"."""
    partners = {"”": "“", "’": "‘", "」": "「", "“": "”", "‘": "’", "「": "」"}
    inside = set(text[start:end])
    while end < len(text) and text[end] in _MARKS and partners.get(text[end], text[end]) in inside:
        end += 1
    while start > 0 and text[start - 1] in _MARKS and partners.get(text[start - 1], text[start - 1]) in inside:
        start -= 1
    return start, end
