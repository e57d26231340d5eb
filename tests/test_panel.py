"""The web panel, served by the real command and worked in real Chromium."""

import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

import httpx
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from jth import Statement
from jth.memo import browsing, pairs
from rig.conversation import Conversation, item
from rig.world import JTH, contents, eventually, require

pytestmark = pytest.mark.xdist_group("panel")
expect.set_options(timeout=30_000)

PAGES = ("/", "/memories", "/review", "/conflicts", "/tidy")


@pytest.fixture(scope="module")
def browser():
    path = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=path, args=["--disable-quic", "--no-proxy-server"])
        yield running
        running.close()


@contextmanager
def serving(world, *options, **variables):
    command, pipe = [JTH, "panel", *options], subprocess.PIPE
    variables = world.env | {"TZ": "UTC"} | variables
    with subprocess.Popen(command, cwd=world.project, env=variables, stdout=pipe, stderr=pipe) as process:
        try:
            yield httpx.URL(process.stdout.readline().decode().strip())
        finally:
            process.send_signal(signal.SIGINT)
            assert b"".join(process.communicate(timeout=60)).strip() == b""
    assert "Traceback" not in world.log()


@pytest.fixture
def address(world):
    with serving(world, "--no-open") as url:
        yield url


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address.copy_with(query=None), trust_env=False, timeout=60) as opened:
        yield opened


@pytest.fixture
def page(browser, address):
    """Fails its test on a script error, a breach of the content policy, or a request to another host."""
    opened, faults = browser.new_page(), []
    opened.on("pageerror", faults.append)
    opened.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    opened.on("request", lambda request: httpx.URL(request.url).netloc != address.netloc and faults.append(request))
    opened.goto(str(address))
    yield opened
    opened.close()
    assert faults == []


def go(page, section):
    with page.expect_navigation():
        page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()


def press(within, name):
    with getattr(within, "page", within).expect_navigation():
        within.get_by_role("button", name=name, exact=True).click()


def search(page, query):
    page.get_by_label("Search").fill(query)
    press(page, "Show")


def remember(memory, text, **options):
    return memory.remember(text, **options).entries[0].id


def guess(world, memory, text, **more):
    talk = Conversation(world).person("Have a look around.").assistant(text)
    return talk.declare(memory, item(text, basis="agent_inference", **more)).entries[0].id


def test_search_highlights_and_explains_its_hits(memory, page):
    remember(memory, "Deploys are frozen on Fridays.")
    remember(memory, "数据库迁移必须先在预发环境执行。")
    remember(memory, "The site deploys from main.", project="web")
    go(page, "Memories")
    search(page, "deploying friday")
    expect(page.locator(".statement")).to_have_text(["Deploys are frozen on Fridays."])
    expect(page.locator("mark")).to_have_text(["Deploys", "Fridays"])
    expect(page.locator(".why")).to_contain_text(re.compile(r"keywords [\d.]+: deploying, friday"))
    with page.expect_navigation():
        page.get_by_label("Project").select_option(label="All projects")
    expect(page.locator(".statement")).to_have_count(2)
    search(page, "数据库迁移")
    expect(page.locator("mark")).to_have_text(["数据库迁移"])
    expect(page.locator(".why")).to_contain_text(": 数据库迁移")
    search(page, "zeppelin")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_a_date_shows_memory_as_of_that_day(world, memory, page):
    old = remember(memory, "The freeze is on.")
    for table, column in (("entries", "received_at"), ("scope_totals", "recorded_at")):
        world.sql(f"UPDATE jt_memo.{table} SET {column} = '2020-06-02 12:00Z'")
    remember(memory, "The freeze is over.", corrects=old)
    go(page, "Memories")
    expect(page.locator(".statement")).to_have_text(["The freeze is over."])
    for query, day, seen in (("", "2020-06-01", 0), ("", "2020-06-02", 1), ("freeze", "2020-06-02", 1)):
        page.get_by_label("As of").fill(day)
        search(page, query)
        expect(page.locator(".banner")).to_contain_text(day)
        expect(page.locator(".statement")).to_have_text(["The freeze is on."] * seen)
    page.locator(".statement").click()
    expect(page.locator("dl")).to_contain_text("active")
    expect(page.get_by_role("button", name="Forget")).to_have_count(0)
    page.get_by_role("link", name="Back to today").click()
    expect(page.locator("dl")).to_contain_text("superseded")


def test_an_entry_shows_its_story_and_can_be_governed(world, memory, page):
    (world.project / "pnpm-lock.yaml").touch()
    talk = Conversation(world).person("Careful: we only use pnpm here, so drop that.")
    check = {"type": "file_exists", "path": "pnpm-lock.yaml"}
    [first] = talk.declare(memory, item("Install with pnpm.", "we only use pnpm here", check=check)).entries
    memory.read(first.id, source_session=talk.id)
    talk.person("Go on.").declare(memory, used=[first.id])
    go(page, "Memories")
    page.locator(".statement").click()
    expect(page.locator("blockquote")).to_have_text("Careful: we only use pnpm here, so drop that.")
    expect(page.locator("blockquote mark")).to_have_text("we only use pnpm here")
    expect(page.get_by_text(talk.id)).to_be_visible()
    press(page, "Run now")
    expect(page.locator(".tag.passed")).to_be_visible()

    page.get_by_label("What is true instead?").fill("Install with bun.")
    press(page, "Correct")
    expect(page.locator(".timeline .statement")).to_have_text(["Install with bun.", "Install with pnpm."])
    [second] = memory.list()
    go(page, "Overview")
    expect(page.locator(".chart figcaption span")).to_have_text(["2 learned", "1 used", "1 corrected"])
    page.go_back()
    page.get_by_label("Reason").press("Enter")
    for name in ("Pin", "Archive", "Restore", "Forget"):
        press(page, name)
    assert [each.action for each in memory.read(second.id).actions] == ["pin", "archive", "restore", "forget"]
    page.get_by_text("Erase for good").click()
    page.get_by_label("This cannot be undone").check()
    press(page, "Erase")
    expect(page.get_by_role("heading", level=1)).to_have_text("This entry was erased.")
    assert "with bun" not in page.content()


def test_the_inbox_is_worked_from_the_keyboard(world, memory, page):
    old = remember(memory, "The cache is Redis.")
    ids = [guess(world, memory, "The cache is Valkey.", change={"kind": "correction", "target": old})]
    ids[:0] = reversed([guess(world, memory, f"The {name} suite is flaky.") for name in ("a", "b", "c", "d", "e")])

    def keys(*pressed):
        with page.expect_navigation():
            for key in pressed:
                page.keyboard.press(key)
        return [memory.read(each).claim_status[0] for each in ids]

    go(page, "Review")
    expect(page.get_by_text("Held correction of")).to_contain_text("The cache is Redis.")
    page.get_by_label("Reason").press_sequentially("a rare case")
    assert keys("Escape", "j", "a") == list("cvcccc")
    assert memory.read(ids[1]).actions[0].reason == "a rare case"
    assert keys("x", "j", "x", "r") == list("cvrrcc")
    assert keys("j", "c") == list("cvrrcv")
    assert memory.read(old).state == "superseded"
    assert keys("*", "a") == list("vvrrvv")
    expect(page.get_by_text("Nothing awaits review")).to_be_visible()


def test_conflicts_are_settled_in_one_step(memory, page):
    for one, other in (("Staging is shared.", "Each team has a staging."), ("We squash.", "History is kept whole.")):
        remember(memory, other, conflicts_with=remember(memory, one))
    for port in (8080, 9090):
        remember(memory, f"The server listens on port {port}.")
    go(page, "Conflicts")
    expect(page.locator(".conflict")).to_have_count(3)
    press(page.locator(".side", has_text="We squash."), "Keep this one")
    staging = page.locator(".conflict", has_text="Staging is shared.")
    staging.get_by_text("Replace both").click()
    staging.get_by_label("What is true instead?").fill("There are two stagings.")
    press(staging, "Correct both")
    press(page, "Both hold")
    expect(page.locator(".conflict")).to_have_count(0)
    assert [text for text in contents(memory.list()) if "port" not in text] == ["There are two stagings.", "We squash."]
    assert [each.state for each in memory.list()] == ["active"] * 4


def test_a_page_left_open_cannot_retire_both_sides(memory, page):
    second = remember(memory, "We rebase.", conflicts_with=(first := remember(memory, "Merges are welcome.")))
    go(page, "Conflicts")
    memory.forget(first, reason="elsewhere")
    press(page.locator(".side").first, "Keep this one")
    expect(page.get_by_role("alert")).to_contain_text("has been retired")
    assert memory.read(second).state == "active"


def test_empty_pages_say_what_to_do_and_tidy_acts_only_when_told(memory, page):
    expect(page.get_by_text("Nothing is remembered here yet")).to_be_visible()
    first = remember(memory, "The linter is ruff.")
    remember(memory, "the linter is ruff")
    go(page, "Tidy")
    assert not memory.read(first).archived
    press(page, "Archive")
    assert memory.read(first).archived
    expect(page.get_by_text("Nothing is said twice")).to_be_visible()


def test_markup_stays_text_and_every_page_fits_a_narrow_window(world, memory, address, page):
    markup = '</textarea><script>document.title="x"</script><img src=x onerror=alert(1)>"&amp;{{7*7}}' + "w" * 90
    first = remember(memory, markup)
    remember(memory, f"No. {markup}", conflicts_with=first)
    remember(memory, "Left \u202e right.", project="<img src=x>")
    guess(world, memory, f"Maybe {markup}")
    page.set_viewport_size({"width": 340, "height": 700})
    for path, query in [*((path, {}) for path in (*PAGES, f"/entries/{first}")), ("/memories", {"q": markup})]:
        page.goto(str(address.copy_with(path=path).copy_merge_params(query)))
        assert page.locator("img, body script").count() == 0
        assert path in ("/", "/tidy") or markup in page.locator("main").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
        unnamed = page.locator(":is(input, select, textarea):not([type=hidden], [aria-label], [aria-labelledby])")
        assert unnamed.evaluate_all("controls => controls.every(control => control.labels.length)")
    with page.expect_navigation():
        page.get_by_label("Project").select_option("<img src=x>")
    search(page, "")
    expect(page.locator(".statement")).to_have_text("Left \\u202e right.")


def test_a_failed_job_is_retried(world, provider):
    memory = world.memory()
    provider.fail(401, "bad key")
    remember(memory, "The car is red.")
    assert memory.work().counts["failed"] == 1
    provider.recover()
    with serving(world, "--no-open") as url, httpx.Client(trust_env=False, timeout=60) as client:
        assert "Retry all" in client.get(url).text
        assert "The car" in client.get(url.copy_with(path="/memories").copy_add_param("state", "pending")).text
        client.post(url.copy_with(path="/retry"), headers={"Origin": f"http://{url.netloc.decode()}"})
        assert memory.work().counts["complete"] == 1
        assert "similarity" in client.get(url.copy_with(path="/memories").copy_add_param("q", "car")).text


def test_requests_need_the_token_the_host_and_the_origin(memory, address, client):
    entry = remember(memory, "Nobody else may read this.")
    token, own = dict(address.params), f"http://{address.netloc.decode()}"
    form = {"action": "forget", "id": entry, "back": "//example.invalid/"}
    refused = [client.get(path) for path in (*PAGES, f"/entries/{entry}", "/static/panel.css")]
    refused += [
        client.get("/memories", params={"token": "错"}),
        client.get("/memories", params=token, headers={"Host": f"example.invalid:{address.port}"}),
        client.get("/memories", params=token, headers={"Origin": "http://example.invalid"}),
        client.post("/decide", data=form, headers={"Origin": own}),
        client.post("/decide", data=form, params=token),
        *(
            client.post("/decide", data=form, params=token, headers={"Origin": origin})
            for origin in ("http://example.invalid", "null", "http://127.0.0.1", f"{own}0")
        ),
    ]
    assert {response.status_code for response in refused} == {403}
    assert client.get("/decide", params=token | form).status_code == 405
    assert memory.read(entry).state == "active"
    done = client.post("/decide", data=form, params=token, headers={"Origin": own})
    assert done.headers["location"].startswith("/?")
    assert memory.read(entry).state == "superseded"
    for response in (*refused, client.get("/", params=token)):
        assert response.headers["content-security-policy"].startswith("default-src 'none';")
        assert "unsafe" not in response.headers["content-security-policy"]
    sockets = [each for child in psutil.Process().children() for each in child.net_connections()]
    assert {each.laddr.ip for each in sockets if each.laddr.port == address.port} == {"127.0.0.1"}


def test_a_browser_gets_nowhere_without_the_token_or_from_another_origin(browser, memory, address):
    entry = remember(memory, "Nobody else may change this.")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(str(address))
        assert page.goto(str(address.copy_with(query=None))).status == 403
        page = context.new_page()
        page.set_content(
            f'<form method="post" action="{address.copy_with(path="/decide")}">'
            f'<input name="id" value="{entry}"><button name="action" value="forget">Go</button></form>'
        )
        press(page, "Go")
        expect(page.locator("body")).to_contain_text("only from its own pages")
    assert memory.read(entry).state == "active"


def test_pages_change_nothing_and_bad_input_is_explained(world, postgres, memory, address, client):
    entry = remember(memory, "The file Makefile exists.")
    guess(world, memory, "The build is slow.")

    def dump():
        return [line for line in world.dump(postgres.binaries).splitlines() if "restrict " not in line]

    def status(path, **query):
        return client.get(path, params={**address.params, **query}).status_code

    before = dump()
    assert {status(path, q="Makefile") for path in (*PAGES, f"/entries/{entry}")} == {200}
    assert dump() == before
    for query in ({"as_of": "soon"}, {"as_of": "9999-12-31"}, {"state": "x"}, {"status": "x"}, {"before": "-1"}):
        assert status("/memories", **query) == 400
    assert status("/memories", q="\0", self="x") == 200
    assert status("/", days=0) == status("/entries/%00") == 400
    for path, form in (("/correct", {"text": " "}), ("/erase", {}), ("/keep", {"keep": entry}), ("/decide", {})):
        own = {"Origin": f"http://{address.netloc.decode()}"}
        assert client.post(path, params=address.params, data={"id": entry, **form}, headers=own).status_code == 400
    assert dump() == before
    assert status("/entries/ffffffff") == status("/nowhere") == 404


def test_the_browser_is_opened_with_an_address_that_works_once(world):
    opener, opened = world.bin / "browser", world.root / "opened"
    opener.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    opener.chmod(0o755)
    with serving(world, BROWSER=str(opener)) as url, httpx.Client(trust_env=False, timeout=60) as client:
        invitation = eventually(lambda: opened.exists() and opened.read_text().strip())
        assert url.params["token"] not in invitation
        assert client.get(invitation).headers["location"] == url
        assert client.get(invitation).status_code == 403
        assert "--port" in world.refusal("panel", "--no-open", "--port", url.port)


def test_an_agent_cannot_start_the_panel(world):
    (talk := Conversation(world)).start()
    assert "Only the person" in world.refusal("panel", "--no-open", CODEX_THREAD_ID=talk.id)


def every_page(method, **options):
    found, before = [], browsing.NEWEST
    while before:
        page = method(before=before, limit=2, **options)
        found, before = found + page.results, page.older
    return found


def test_every_filter_pages_through_what_the_definition_of_state_says(world, memory):
    ids = [each.id for each in memory.remember_many(Statement(f"Step {'x' * n} runs.") for n in range(1, 9)).entries]
    remember(memory, "Corrected.", corrects=ids[0])
    remember(memory, "Disputed.", conflicts_with=ids[1])
    remember(memory, "Later.", valid_from="2090-01-01", user=True)
    remember(memory, "Earlier.", valid_until="2020-01-01", project="web")
    memory.archive(ids[2], reason="old")
    memory.pin(ids[3])
    memory.erase(ids[4])
    memory.approve(ids[5], reason="so", evidence="seen")
    guess(world, memory, "Perhaps for now.", scope="current_task")
    guess(world, memory, "Perhaps anywhere.", scope="unspecified")
    memory.reject(guess(world, memory, "Surely not."), reason="no")
    stored = world.sql("SELECT id::text FROM jt_memo.entries WHERE erased_at IS NULL ORDER BY number DESC")
    entries, selectors = [memory.read(row.id) for row in stored], memory.selectors()
    for state in browsing.STATES:
        for status in browsing.STATUSES:
            found = every_page(memory.browse, state=state, status=status, **selectors)
            expected = filter(browsing.Filter(state, status).admits, entries)
            assert [each.id for each in found] == [each.id for each in expected], (state, status)


def test_pages_of_pairs_add_up_to_the_whole(memory, monkeypatch):
    monkeypatch.setattr(pairs, "STRETCH", 4)
    for text in ("The {} listens on port 80.", "The {} listens on port 81.", "the {} listens on port 81"):
        ids = [remember(memory, text.format(name)) for name in ("proxy", "cache", "queue", "gateway", "mailer")]
    for number, entry_id in enumerate(ids[:3]):
        remember(memory, f"Not so, {'x' * (number + 1)}.", conflicts_with=entry_id)
    whole = memory.conflicts()
    assert every_page(memory.browse_conflicts) == whole.declared
    suspected = every_page(memory.browse_conflicts, suspected=True)
    assert sorted(each.ids for each in suspected) == sorted(each.ids for each in whole.suspected) != []
    assert sorted(each.id for each in every_page(memory.browse_tidy)) == sorted(each.id for each in memory.tidy()) != []


def test_an_imported_note_shows_its_file_and_line(world, memory, address, client):
    (world.project / "notes.md").write_text("# Notes\n\n- Releases are cut on Thursdays.\n")
    world.jth("memo", "import", "notes.md", "--apply")
    for path in ("/review", f"/entries/{memory.review_list()[0].id}"):
        shown = client.get(path, params=address.params).raise_for_status().text
        assert re.search(r"notes\.md:3\s+reads", shown)
