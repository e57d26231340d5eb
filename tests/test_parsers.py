"""The small parsers: blocks, quotes, terms, masking and times."""

import json
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jth.block import find_declaration, without_own_markup
from jth.errors import InputError
from jth.masking import mask
from jth.memo import quotes
from jth.memo.drafts import Message, cite
from jth.search.terms import is_small_talk, query_terms, terms
from jth.text import storable
from jth.times import parse_time
from rig.promises import TOKEN

BLOCK = '<!-- jth-memory {"items":[]} -->'


@pytest.mark.parametrize(
    ("reply", "body"),
    [
        (f"Done.\n\n{BLOCK}\n", '{"items":[]}'),
        (f"Done.\r\n\r\n{BLOCK}\r\n", '{"items":[]}'),
        ('<!-- jth-memory {"text":"a --> b"} -->', '{"text":"a --> b"}'),
        ('<!-- jth-memory\n{\n "text": "a -->"\n}\n-->', '{\n "text": "a -->"\n}'),
        (f"```\ncode\n```\n{BLOCK}", '{"items":[]}'),
        (f"Use ```x``` inline.\n```y``` too\n{BLOCK}", '{"items":[]}'),
        (f"<!-- jth-memory 1 -->\n{BLOCK}", '{"items":[]}'),
        ('<!-- jth-memory {"cut', '{"cut'),
        (f"```html\n{BLOCK}\n```", None),
        (f"~~~\n{BLOCK}\n~~~", None),
        (f"````\n```\n{BLOCK}\n```\n````", None),
        (f"- ```\n  {BLOCK}\n  ```", None),
        (f"Like so:\n\n    {BLOCK}", None),
        (f"Write {BLOCK} at the end.", None),
        (f"> {BLOCK}", None),
    ],
)
def test_finding_the_block(reply, body):
    assert find_declaration(reply) == body


@given(st.text(), st.text())
def test_any_text_survives_a_block_and_none_of_it_is_evidence(prose, text):
    body = json.dumps({"items": [{"text": text}]}, ensure_ascii=False)
    prose = prose.replace("`", "").replace("~", "")
    reply = f"{prose}\n<!-- jth-memory {body} -->"
    assert find_declaration(reply) == body
    assert without_own_markup(reply) == f"{prose}\n"


@pytest.mark.parametrize(
    ("message", "quote", "real"),
    [
        ("So, we\n  only USE pnpm.", "we only use pnpm", "we\n  only USE pnpm"),
        ("Don’t use *that* `flag` now", "don't use that flag", "Don’t use *that* `flag`"),
        ("the cafe\u0301 menu is fixed", "café menu is", "cafe\u0301 menu is"),
        ("请使用ｐｎｐｍ安装，谢谢", "使用 pnpm 安装,", "使用ｐｎｐｍ安装，"),
        ("必须幂等才行", "必须幂等", "必须幂等"),
        ("Yes.", "yes", "Yes."),
        ("pnpm install or npm install", "npm install", "npm install"),
        ("必须幂等才行", "幂等", None),
        ("not ok", "ok", None),
        ("run pnpm install", "npm install", None),
        ("use port 5432", "use port 543", None),
        ("Really, we can't use it", "Really, we can", None),
        ("The limit is 1.5 GB", "The limit is 1", None),
        ("** **", "****", None),
    ],
)
def test_matching_a_quote(message, quote, real):
    span = quotes.Quote(quote).find(message, quotes.fold(message))
    assert (span and message[span[0] : span[1]]) == real


@given(st.text(max_size=600), st.text(min_size=1), st.text())
def test_a_found_span_says_what_the_quote_says(before, words, after):
    quote = f"begin {words} finish"
    message = storable(f"{before} {quote} {after}")
    start, end = quotes.Quote(storable(quote)).find(message, quotes.fold(message))
    assert quotes.fold(message[start:end]) == quotes.fold(storable(quote))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The builds weren't built", {"build"}),
        ("src/getUser.py", {"src", "get", "user", "py", "getus", "srcgetuserpi"}),
        ("E4012", {"e", "4012", "e4012"}),
        ("使用ｐｎｐｍ", {"使", "用", "使用", "pnpm"}),
        ("C++ or C#", {"c++", "c#"}),
    ],
)
def test_terms(text, expected):
    assert {term.text for term in terms(text)} == expected


@given(st.text())
def test_terms_always_fit_the_index(text):
    assert all(0 < len(term.text.encode()) <= 256 and "\0" not in term.text for term in terms(storable(text) * 40))


def test_small_talk():
    for text in ("thanks, go ahead", "OK, sounds good!", "好的，谢谢，继续吧", "没问题"):
        assert is_small_talk(query_terms(text))
    for text in ("go ahead with the release", "继续部署"):
        assert not is_small_talk(query_terms(text))


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"export TOKEN={TOKEN}", "export TOKEN=[masked]"),
        (f"令牌{TOKEN}过期", "令牌[masked]过期"),
        ("postgres://app:notreal@db/x", "postgres://app:[masked]@db/x"),
        ("redis://:p@ss#1@cache:6379", "redis://:[masked]@cache:6379"),
        ("key sk-proj-" + "Ab1_" * 10, "key [masked]"),
        ("id AKIA" + "A1" * 8 + ".", "id [masked]."),
        ('{"api_key": "two words"}', '{"api_key": "[masked]"}'),
        ("DB_PASSWORD=swordfish; use swordfish", "DB_PASSWORD=[masked]; use [masked]"),
        ("password: swordfish\nuser: app", "password: [masked]\nuser: app"),
        ("the password is hunter2!", "the password is [masked]"),
        ("数据库密码是 Abc12345，别外传", "数据库密码是 [masked]，别外传"),
        ("mysql --password swordfish", "mysql --password [masked]"),
        ("curl -u app:swordfish localhost", "curl -u app:[masked] localhost"),
        ("Authorization: Basic YXBwOm5vdHJlYWw=", "Authorization: Basic [masked]"),
        ("a eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.c2ln b", "a [masked] b"),
        ("-----BEGIN RSA PRIVATE KEY-----\nTUFERSBVUA==\n-----END RSA PRIVATE KEY----- ok", "[masked] ok"),
        (f"one\\n{TOKEN}", "one\\n[masked]"),
        (r"{\"password\": \"two words\"}", r"{\"password\": \"[masked]\"}"),
        ("DB_PASSWORD_PROD=pässwörd1 STRIPE_KEY=a1b2c3d4e5f6g7", "DB_PASSWORD_PROD=[masked] STRIPE_KEY=[masked]"),
        (
            'os.environ["API_KEY"] = "abcdef"; password: str = "{Aa1"',
            'os.environ["API_KEY"] = "[masked]"; password: str = "[masked]"',
        ),
        ("DB_PASSWORD=Summer(Aa1", "DB_PASSWORD=[masked]"),
        ("CREATE ROLE app WITH PASSWORD 'swordfish'", "CREATE ROLE app WITH PASSWORD '[masked]'"),
        ("mysql -u app -pswordfish", "mysql -u app -p[masked]"),
        ("ENV DB_PASSWORD swordfish", "ENV DB_PASSWORD [masked]"),
        ("<password>one</password> root:two@tcp(db)", "<password>[masked]</password> root:[masked]@tcp(db)"),
        ("postgres://postgres:postgres@db runs postgres", "postgres://postgres:[masked]@db runs postgres"),
    ],
)
def test_secrets_are_masked(text, masked):
    assert mask(text) == mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "fixed in 9f3c2ab4d5e6f708192a3b4c5d6e7f8091a2b3c4 for 01a2d672-9668-7853-bd2a-7761d7ac8d93",
        "Read GITHUB_TOKEN and DB_PASSWORD from the environment.",
        "TOKEN=$GITHUB_TOKEN password=${DB_PASSWORD} api_key=os.environ['KEY'] secret: <yours>",
        "The token: rotate it monthly. The password is stored in Vault.",
        "max_tokens=4096, def login(password: str), if token == other",
        "http://localhost:8080/a@b and git@example.com:team/api.git",
        "task-queue-worker-process-manager and sk-learn",
        "postgres://app:${PASSWORD}@db/x",
        "The access token is RS256-signed. 密钥为AES-256。The secret is config/secrets.yml",
        "The --password flag is forbidden; api_key=S3_API_KEY CACHE_KEY=sessions PASSWORD_LENGTH=12",
        "git+ssh://git@host:team/lib@main",
    ],
)
def test_what_is_no_secret_stays(text):
    assert mask(text) == text


@given(st.integers(0, 60), st.integers(1, 60))
def test_no_cut_of_a_message_shows_part_of_a_secret(start, length):
    text = f"first words {TOKEN} last words and more of them"
    citation = cite("quote", Message("user", text), (start, min(start + length, len(text))), [])
    assert citation.message.text == "first words [masked] last words and more of them"
    assert citation.start < citation.end


@pytest.mark.parametrize(
    "written",
    ["2027-01-31T08:00", "2027/1/31 8:00", "2027年1月31日 08:00:00", "2027-01-31t00:00:00z", " 2027-01-31 00:00 UTC "],
)
def test_spellings_of_one_time(written, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        parsed = parse_time(written, "as_of")
    time.tzset()
    assert parsed == datetime(2027, 1, 31, tzinfo=UTC)


@pytest.mark.parametrize("written", ["01/02/2027", "2027-02-30", "yesterday", "0001-01-01", ""])
def test_an_ambiguous_or_impossible_time_is_refused(written):
    with pytest.raises(InputError, match=r"as_of: .* is not an ISO 8601 time"):
        parse_time(written, "as_of")
