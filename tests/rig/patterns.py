"""Every regular expression in jth's source, and texts made from each one's own structure to make it backtrack."""

import ast
import importlib
import itertools
import re
import time
from re import _constants as op
from re import _parser

from rig.world import ROOT

_SEARCHES = ("search", "sub", "subn", "split", "findall", "finditer")
_ANCHORED = ("match", "fullmatch")
_CHARACTERS = "aA1 \n\t_-./:@\"'\\<[(=的é"
_SCREENING_CHARS = 800


def in_source():
    """Each pattern's place, itself, and the methods that run it. One that is made at run time comes as its source."""
    for path in sorted((ROOT / "jth").rglob("*.py")):
        tree = ast.parse(path.read_text())
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)]
        own = [call for call in calls if ast.unparse(call.func.value) == "re" and call.func.attr != "escape"]
        if not own:
            continue
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        namespace = vars(importlib.import_module(name))
        compiled = {id(call) for node in tree.body if isinstance(node, ast.Assign) for call in ast.walk(node)}
        for variable in (ast.unparse(node.targets[0]) for node in tree.body if isinstance(node, ast.Assign)):
            used = {call.func.attr for call in calls if ast.unparse(call.func.value) == variable}
            for number, pattern in enumerate(_compiled_in(namespace.get(variable))):
                yield f"{name}.{variable}[{number}]", pattern, used or {"finditer"}
        for call in (call for call in own if id(call) not in compiled):
            flags = [
                each for each in [*call.args, *call.keywords] if re.match(r"(flags=)?re\.[A-Z]", ast.unparse(each))
            ]
            arguments = ", ".join(map(ast.unparse, [call.args[0], *flags]))
            try:
                pattern = eval(f"re.compile({arguments})", namespace | {"re": re})
            except NameError:
                pattern = arguments
            yield f"{name}:{call.lineno}", pattern, {call.func.attr}


def _compiled_in(value):
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, tuple | list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _compiled_in(inner)


def run(pattern, methods, text):
    subject = text.encode() if isinstance(pattern.pattern, bytes) else text
    for method in methods & set(_ANCHORED):
        getattr(pattern, method)(subject)
    if methods - set(_ANCHORED):
        for _ in itertools.islice(pattern.finditer(subject), 1 if methods == {"search"} else None):
            pass


def worst_texts(pattern, methods, length, count=3):
    """The clock only picks which attacks are worth making at full length."""

    def cost(attack):
        text, started = _pumped(*attack, _SCREENING_CHARS), time.thread_time()
        run(pattern, methods, text)
        return time.thread_time() - started

    return [_pumped(*attack, length) for attack in sorted(_attacks(pattern), key=cost, reverse=True)[:count]]


def _pumped(before, repeated, length):
    """It ends in something that spoils a match."""
    return before + repeated * (length // len(repeated)) + "\0\n\0"


def _attacks(pattern):
    """What leads up to each repetition, then a lot of what it repeats, or that whole start over and over."""
    attacks = {("", character) for character in _CHARACTERS}
    for before, pieces in _repetitions(_parser.parse(pattern.pattern, pattern.flags), ""):
        pieces = {*pieces, *(first + second for first, second in itertools.pairwise(pieces)), before}
        attacks |= {(before, piece) for piece in pieces} | {("", before + piece) for piece in pieces}
    return [(before, repeated) for before, repeated in sorted(attacks) if repeated]


def _repetitions(sequence, before):
    for node in sequence:
        kind, value = node
        if kind in (op.MAX_REPEAT, op.MIN_REPEAT, op.POSSESSIVE_REPEAT) and value[1] > 1:
            yield before, _examples(value[2])
        for inner in _parts(node):
            yield from _repetitions(inner, before)
        before += _examples([node])[0]


def _parts(node):
    match node:
        case op.BRANCH, (_, branches):
            return branches
        case op.GROUPREF_EXISTS, (_, *branches):
            return [branch for branch in branches if branch]
        case op.ATOMIC_GROUP, inner:
            return [inner]
        case _, (*_, _parser.SubPattern() as inner):
            return [inner]
    return []


def _examples(sequence):
    """A few texts that it matches, or nearly."""
    choices = [_node_examples(node) or [""] for node in sequence]
    return ["".join(each[n % len(each)] for each in choices) for n in range(max(map(len, choices), default=1))]


def _node_examples(node):
    kind, value = node
    if kind == op.LITERAL:
        return [chr(value)]
    if kind in (op.IN, op.ANY, op.NOT_LITERAL):
        one = re._compiler.compile(_parser.SubPattern(_parser.State(), [node]))
        members = value if kind == op.IN else []
        listed = [chr(n if item == op.LITERAL else n[0]) for item, n in members if item in (op.LITERAL, op.RANGE)]
        return [character for character in dict.fromkeys([*_CHARACTERS, *listed[:4]]) if one.match(character)]
    if kind in (op.MAX_REPEAT, op.MIN_REPEAT, op.POSSESSIVE_REPEAT):
        return [example * value[0] for example in _examples(value[2])]
    if kind == op.ASSERT_NOT or (kind == op.ASSERT and value[0] > 0):
        return []
    return [example for inner in _parts(node) for example in _examples(inner)][:30]
