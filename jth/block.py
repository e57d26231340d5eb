"""The two kinds of markup that jth shares with an agent: its declarations, and the frame around context."""

import re

MARKER = "<!-- jth-memory"
MAX_BYTES = 64 * 1024
FRAME = "jth-context"

# Compiled on use: the Stop hook imports this module, and most replies declare nothing.
_OPENING = r" {0,3}<!--[ \t]*jth-memory(?![\w-])"
_FENCE = r"[ \t]*(?:[-*+][ \t]+|\d{1,9}[.)][ \t]+)?(`{3,}(?=[^`]*$)|~{3,})(.*)"
# JSON strings hold no line ends, so a block ends with the first line that ends in `-->`.
_OWN_MARKUP = r"(?sm)<!--[ \t]*jth-memory\s*\{.*?(?:-->[ \t\r]*$|\Z)" rf"|<{FRAME}>(?:\r?\n|\\n).*?(?:</{FRAME}>|\Z)"
_GAP = r"[\s\u200b-\u200f\u2060\ufeff/]"
_HOSTS_MARKUP = rf"(?i)<(?={_GAP}{{0,20}}(?:!--|jth|system[->]|function_|{_GAP}{{20}}))"


def find_declaration(reply: str) -> str | None:
    """The JSON of the last block that stands on lines of its own, outside any code fence."""
    if "jth-memory" not in reply:
        return None
    found: list[str] | None = None
    fence, is_open = "", False
    for line in reply.replace("\r\n", "\n").split("\n"):
        if not fence and "<!--" in line and (opening := re.match(_OPENING, line)):
            found, is_open, line = [], True, line[opening.end() :]
        if is_open and found is not None:
            is_open = not line.rstrip().endswith("-->")
            found.append(line if is_open else line.rstrip().removesuffix("-->"))
        elif ("```" in line or "~~~" in line) and (marks := re.match(_FENCE, line)):
            if not fence:
                fence = marks[1]
            elif marks[1].startswith(fence) and not marks[2].strip():
                fence = ""
    return None if found is None else "\n".join(found).strip()


def without_own_markup(text: str) -> str:
    """A message without declarations or injected context, neither of which is ever evidence."""
    return re.sub(_OWN_MARKUP, "", text) if "jth-" in text else text


def as_data(text: str) -> str:
    """Stored text on one line, unable to close a frame, open a tag of jth's or forge a declaration."""
    return re.sub(_HOSTS_MARKUP, "&lt;", " ".join(text.split()))


def json_as_data(document: str) -> str:
    """The same JSON, in which no stored text looks like that markup."""
    return re.sub(_HOSTS_MARKUP, r"\\u003c", document) if "<" in document else document
