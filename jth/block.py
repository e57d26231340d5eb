"""The two kinds of markup that jth shares with an agent: its declarations, and the frame around context."""

import re

MARKER = "<!-- jth-memory"
MAX_BYTES = 64 * 1024
FRAME = "jth-context"

# Compiled on use: the Stop hook imports this module, and most replies declare nothing.
_OPENING = r" {0,3}<!--[ \t]*jth-memory(?![\w-])"
_FENCE = r"[ \t]*(?:[-*+][ \t]+|\d{1,9}[.)][ \t]+)?(`{3,}(?=[^`]*$)|~{3,})(.*)"
# JSON strings hold no line ends, so a block ends with the first line that ends in `-->`.
_OWN_MARKUP = rf"(?s)<!--[ \t]*jth-memory.*?(?:-->[ \t\r]*(?=\n|\Z)|\Z)|<{FRAME}\b.*?(?:</{FRAME}>|\Z)"


def find_declaration(reply: str) -> str | None:
    """The JSON of the last block that stands on lines of its own, outside any code fence."""
    if "jth-memory" not in reply:
        return None
    found: list[str] | None = None
    fence, is_open = "", False
    for line in reply.replace("\r\n", "\n").split("\n"):
        if not fence and (opening := re.match(_OPENING, line)):
            found, is_open, line = [], True, line[opening.end() :]
        if is_open and found is not None:
            is_open = not line.rstrip().endswith("-->")
            found.append(line if is_open else line.rstrip().removesuffix("-->"))
        elif marks := re.match(_FENCE, line):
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
    return re.sub(r"(?i)<(?=\s?(?:/|!--|jth|system))", "&lt;", " ".join(text.split()))
