"""The docs, held to the program: their examples run, their commands exist and their links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys

import click
import psycopg

from jth.cli import root
from rig.conversation import Conversation
from rig.provider import Provider
from rig.world import ROOT, contents

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_and_sql_examples_run(world):
    [program] = examples("python.md", "python")
    printed = subprocess.check_output([sys.executable, "-c", program], env=world.env, text=True)
    assert printed == "Releases are cut on Thursdays. active ['releases', 'cut']\nsuperseded\n"

    with psycopg.connect(world.database_url, options="-c search_path=jt_memo") as connection:
        queries = examples("browsing.md", "sql")[0].split(";")[:-1]
        assert [connection.execute(query).rowcount for query in queries] == [2, 0, 3, 1, 0]


def test_the_readmes_daily_commands_run(world, memory):
    rule = memory.remember("The package manager is pnpm.").entries[0].id
    lines = [line for block in examples("../README.md", "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line.replace("4f2a9c1b", rule[:8]), comments=True)[1:]
        for line in lines
        if line.startswith(("jth memo", "jth doctor"))
    ]
    printed = {" ".join(command[:2]): world.jth(*command) for command in commands}
    assert contents(printed["memo search"]) == [printed["memo read"]["content"]] == ["The package manager is pnpm."]
    assert memory.read(rule).state == "superseded"


def test_the_example_declaration_is_stored(world, memory):
    [declaration] = examples("declarations.md", "(?=\\n<!-- jth-memory)")
    Conversation(world).person("Mind that we only use pnpm here.").stop(f"Understood.\n\n{declaration}")
    memory.work()
    assert [(entry.content, entry.claim_status) for entry in memory.list()] == [
        ("The project installs with pnpm.", "asserted")
    ]


def test_the_example_conversation_is_queued(world):
    [conversation] = examples("moving.md", "json")
    with Provider() as model:
        world.configure(JTH_EXTRACT_BASE_URL=model.url, JTH_EXTRACT_MODEL="small")
        assert world.memory().send(json.loads(conversation)).job.status == "queued"


def test_each_example_check_is_what_its_plain_statements_become(memory):
    rows = re.findall(r"^\| `(\{.*?\})`(.*?) \| (.*) \|$", (ROOT / "docs/checks.md").read_text(), re.MULTILINE)
    assert len(rows) == 4
    for as_json, opposite, statements in rows:
        types = {json.loads(as_json)["type"], *re.findall(r"\w+", opposite)}
        for check in (as_json, *statements.split("; ")):
            entry = memory.read(memory.remember("It holds.", check=check).entries[0].id)
            assert entry.checks[0]["type"] in types, check


def unknown_part(words):
    """The first subcommand or option that jth does not have."""
    command, options = root, {"--help"}
    for word in words:
        options |= {name for parameter in command.params for name in parameter.opts}
        if word.startswith("--") and word.partition("=")[0] not in options:
            return word
        if isinstance(command, click.Group) and re.fullmatch(r"[a-z]+", word):
            if word not in command.commands:
                return word
            command = command.commands[word]
    return None


def test_every_command_that_the_docs_skills_and_messages_name_exists():
    sources = [*PAGES, *ROOT.glob("jth/**/*.md"), *ROOT.glob("jth/**/*.py")]
    named = [(path.name, line) for path in sources for line in re.findall(r"`jth ([^`]+)`", path.read_text())]
    named += [
        (page.name, line)
        for page in PAGES
        for block in examples(page, "sh")
        for line in re.findall(r"(?:^|&& )jth ([^#&|>\n]+)", block, re.MULTILINE)
    ]
    assert len(named) > 100
    assert unknown_part(["memo", "list", "--no-such"]) == "--no-such"
    assert [(where, line) for where, line in named if unknown_part(line.split())] == []


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        (page, page.parent / (path or page.name), anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    assert [
        (page.name, target.name, anchor)
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []
