"""Deriving a statement's checks: from what was declared, from its plain wording, and from the files it names."""

import os
import re
from typing import Any

import msgspec

from jth import jsonl, repository
from jth.errors import InputError
from jth.masking import MASK, mask
from jth.memo import checks
from jth.memo.checks import Check, Checker
from jth.memo.drafts import Draft, Place

_MAX_ANCHORS = 5
_MAX_PLAIN_CHARS = 300
# The shapes backtrack, so each refuses a long text first.
_IS_SHORT = rf"\A(?!(?s:.){{{_MAX_PLAIN_CHARS + 1}}})"
_PARTS = {
    "FILE": r"(?P<is_file>(?:the )?file |文件 ?)?`?"
    r"(?P<path>[A-Za-z0-9_.~@+/-]+?|[\w./-]+?\.[a-z]{1,5})`?(?: ?(?:file|文件))?",
    "TEXT": r"""(?:the (?:text|string|word|line) |文本|字符串)?"""
    r"""(?:["'`“‘「](?P<quoted>[^"`“”「」]+)["'`”’」]|(?P<bare>.+?))""",
    "KEY": r"(?:the (?:key |value of )?|键 ?)?[`\"]?(?P<key>[A-Za-z0-9_.@/:-]+?)[`\"]?",
    "NAME": r"(?:(?:the )?(?:program|command) |程序|命令)? ?`?(?P<name>[A-Za-z0-9_.+-]+)`?",
}
# `·` stands for an optional space, as Chinese is written with or without them around Latin words.
_SHAPES = [
    (
        kind,
        re.compile(
            _IS_SHORT + re.sub("|".join(_PARTS), lambda part: _PARTS[part[0]], shape).replace("·", " ?"), re.IGNORECASE
        ),
    )
    for kind, shapes in {
        "file_absent": [
            "FILE (?:does not|doesn't) exist",
            "FILE no longer exists",
            "there is no FILE",
            "FILE·(?:已经?)?不存在",
            "(?:不存在|没有)·FILE",
        ],
        "file_exists": ["FILE exists", "there is a FILE", "FILE·存在", "存在·FILE"],
        "file_lacks": ["FILE (?:does not|doesn't) contain TEXT", "FILE·[中里]?不(?:包含|含有|含)·TEXT"],
        "file_contains": ["FILE contains TEXT", "FILE·[中里]?(?:包含|含有)·TEXT"],
        "key_equals": [
            "KEY in FILE (?:is set to|is|equals|has the value) TEXT",
            "in FILE, KEY (?:is set to|is|equals|has the value) TEXT",
            "FILE sets KEY to TEXT",
            "FILE·(?:[中里]的?|的)·KEY·(?:的值)?(?:是|为|等于)·TEXT",
        ],
        "program": ["NAME is (?:available )?(?:on|in) (?:the )?[$]?(?-i:PATH)", "NAME·在·(?-i:PATH)·[中里上]?"],
    }.items()
    for shape in shapes
]
# Chinese has no spaces, so a name is looked for both with and without the characters that touch it.
_FILE_NAME = r"(?<![\w.@/~+-])[\w.@/+-]{0,200}[./](?a:[\w@+-]{1,100})"
_FILE_NAMES = re.compile(_FILE_NAME, re.ASCII), re.compile(_FILE_NAME)


def declared(value: Any) -> Check:
    """A check as it was given: an object, its JSON, or a plain statement."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = jsonl.parse(value, 8)
        except ValueError:
            raise InputError("the check is not valid JSON") from None
    if isinstance(value, str):
        compiled = _compiled(value)
        if compiled is None:
            raise InputError('the check must be JSON, or a plain statement such as "README.md contains Installation"')
        value = compiled[0]
    check = checks.validated(value)
    if mask(spelled := f"{check.text} {check.key}={check.value if check.key else ''}") != spelled:
        raise InputError("the check holds something that looks like a credential")
    return check


def attach(drafts: list[Draft], project: str | None, place: Place | None) -> None:
    """Give each draft that has no check of its own those that it implies. A preference is about no repository."""
    checker = Checker(place) if place else None
    for draft in drafts:
        if not draft.checks and draft.scope.kind in ("project", "current_task"):
            is_here = draft.scope.kind == "current_task" or project in draft.scope.project_ids
            draft.implied_checks = msgspec.to_builtins(_implied(draft.content, checker if is_here else None))
    # A file that git ignores, such as .env or a build's output, may rightly be missing from another checkout.
    anchors = [check["path"] for draft in drafts for check in draft.implied_checks if check["type"] == "file_exists"]
    if place and (ignored := repository.ignored(place.folder, anchors)):
        for draft in drafts:
            if not _compiled(draft.content):
                draft.implied_checks = [check for check in draft.implied_checks if check["path"] not in ignored]


def _implied(statement: str, checker: Checker | None) -> list[Check]:
    if compiled := _compiled(statement):
        fields, is_literal = compiled
        try:
            check = checks.validated(fields)
        except InputError:
            return []
        # "utils.py contains helpers" may be loose talk. It counts as a literal only if it is true as one.
        now = checker.run(check) if checker else None
        is_literal = is_literal and MASK not in statement and not (now and "is missing from" in now.detail)
        if is_literal or (now and check.type != "file_lacks" and now.outcome == "passed"):
            return [check]
    if checker is None:
        return []
    named = (name.removeprefix(checker.root + os.sep) for pattern in _FILE_NAMES for name in pattern.findall(statement))
    anchors = (Check("file_exists", os.path.normpath(name)) for name in dict.fromkeys(named) if not os.path.isabs(name))
    return [anchor for anchor in anchors if checker.run(anchor).outcome == "passed"][:_MAX_ANCHORS]


def _compiled(statement: str) -> tuple[dict[str, Any], bool] | None:
    """The fields of a statement that is wholly of a known shape, and whether it is clearly meant literally."""
    statement = statement.strip().rstrip(".。")
    if len(statement) > _MAX_PLAIN_CHARS or not re.search(
        "exist|there is|contain| in |^in | sets |PATH|存在|没有|含|是|为|等于", statement, re.IGNORECASE
    ):
        return None
    for kind, shape in _SHAPES:
        if not (found := shape.fullmatch(statement)):
            continue
        parts = found.groupdict()
        if kind == "program":
            return {"type": kind, "name": parts["name"]}, True
        fields: dict[str, Any] = {"type": kind, "path": parts["path"]}
        is_file = bool(parts["is_file"])
        if not (is_file or re.search(r"\.[A-Za-z]\w*$|/", parts["path"])):
            continue
        text = parts.get("quoted") or parts.get("bare") or ""
        if kind == "key_equals":
            if not re.search(r"\.(?:json|toml|ya?ml)$", parts["path"], re.IGNORECASE):
                continue
            fields |= {"key": parts["key"], "value": text}
        elif text:
            fields["text"] = text
        if not text:
            return fields, is_file or bool(re.search(r"\.[A-Za-z]\w*$", parts["path"]))
        is_word = re.fullmatch(r"[!-~]+", text) and (is_file or not re.fullmatch(r"[a-z-]+", text))
        return fields, bool(parts.get("quoted") or is_word) or text in ("true", "false")
    return None
