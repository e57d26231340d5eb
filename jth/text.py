"""Making outside text safe to store and to show."""

import re

QUERY_EDGE_CHARS = 4_000

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Everything that could drive a terminal or reorder what it shows; newline and tab are harmless.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def storable(text: str) -> str:
    """Replace what PostgreSQL's text type refuses, and spell every line end alike."""
    if "\0" in text or not (text.isascii() or _is_encodable(text)):
        text = _UNSTORABLE.sub("\ufffd", text)
    return text.replace("\r\n", "\n") if "\r" in text else text


def _is_encodable(text: str) -> bool:
    """Several times as quick as a pattern's search for surrogates."""
    try:
        text.encode("utf-16")
    except UnicodeEncodeError:
        return False
    return True


def printable(text: str) -> str:
    """Spell control characters out as escapes, which JSON also reads back."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_markdown(text: str) -> str:
    """On one line, and with nothing in it that Markdown would act on."""
    return printable(
        re.sub(r"[\\`*\[\]<>&~|]|(?<!\w)_|_(?!\w)|^[-+#]|(?<=\d)[.)](?= )", r"\\\g<0>", " ".join(text.split()))
    )


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def edges(query: str, spare: int = 0) -> str:
    """The part of a query or prompt that is searched for."""
    edge = QUERY_EDGE_CHARS + spare
    return query if len(query) <= 2 * edge else f"{query[:edge]}\n{query[-edge:]}"


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"
