"""Reading Markdown notes as statements, each under its heading."""

from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.front_matter import front_matter_plugin

from jth.hosts.edits import SECTION_BEGIN, SECTION_END
from jth.memo.remember import MAX_CHARS

_LISTS = ("bullet_list", "ordered_list")
_ROOM = MAX_CHARS - 200


class Note(NamedTuple):
    line: int
    text: str


def statements(markdown: str) -> Iterator[Note]:
    """Code, front matter, HTML and jth's own blocks are left out."""
    parser = MarkdownIt("commonmark").enable("table").use(front_matter_plugin)
    heading, is_ours = "", False
    blocks = SyntaxTreeNode(parser.parse(markdown)).children
    for block in blocks:
        if block.type == "html_block":
            is_ours = (is_ours or SECTION_BEGIN in block.content) and SECTION_END not in block.content
        elif block.type == "heading" and not is_ours:
            heading = _text(block)
        elif not is_ours:
            for line, text in _of_block(block):
                yield Note(line, f"{heading}: {text}" if heading else text)


def _of_block(block: SyntaxTreeNode) -> Iterator[Note]:
    if block.type in _LISTS:
        lead = block.previous_sibling
        yield from _of_list(block, _text(lead) + " " if lead and _introduces_list(lead) else "")
    elif block.type == "table":
        names, *rows = (row for part in block.children for row in part.children)
        for row in rows:
            cells = zip(map(_text, names.children), map(_text, row.children), strict=False)
            if text := "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell):
                yield Note(_line(row), text)
    elif block.type == "blockquote":
        for inner in block.children:
            yield from _of_block(inner)
    elif block.type == "paragraph" and not _introduces_list(block) and (text := _text(block)):
        yield Note(_line(block), text)


def _of_list(items: SyntaxTreeNode, lead: str) -> Iterator[Note]:
    """A bullet is one statement with the bullets under it, unless that is too long for one."""
    for item in items.children:
        nested = [inner for inner in item.children if inner.type in _LISTS]
        if nested and len(lead + _text(item)) > _ROOM:
            own = " ".join(_text(inner) for inner in item.children if inner.type == "paragraph")
            for inner in nested:
                yield from _of_list(inner, f"{lead}{own} ")
        elif text := _text(item):
            yield Note(_line(item), lead + text)


def _introduces_list(block: SyntaxTreeNode) -> bool:
    """ "Never commit:" says nothing without its list, nor the list without it."""
    following = block.next_sibling
    return (
        block.type == "paragraph"
        and _text(block).rstrip("*_").endswith((":", "："))
        and following is not None
        and following.type in _LISTS
    )


def _text(node: SyntaxTreeNode) -> str:
    if node.type == "inline":
        has_words = any(child.type in ("text", "code_inline") and child.content.strip() for child in node.walk())
        return " ".join(node.content.split()) if has_words else ""
    parts = [text for child in node.children if (text := _text(child))]
    return f"({'; '.join(parts)})" if node.type in _LISTS and parts else " ".join(parts)


def _line(node: SyntaxTreeNode) -> int:
    return (node.map or (0, 0))[0] + 1
