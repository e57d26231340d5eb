"""Finding credentials in text and masking them.

Every pattern starts at a literal or a word's edge and repeats a bounded number of times, or consumes
what it scans, so masking takes linear time.
"""

import re
from collections.abc import Iterable, Iterator

MASK = "[masked]"

Span = tuple[int, int]

_TOKENS = re.compile(
    r"""(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:
        gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{30,} | glpat-[\w-]{20,}
      | sk-(?=[\w-]{0,60}[A-Z0-9])[\w-]{20,} | sk-[a-z]{20,} | [sr]k_(?:live|test)_\w{16,} | whsec_\w{24,}
      | (?:AKIA|ASIA)[A-Z0-9]{16} | LTAI[A-Za-z0-9]{12,} | AIza[\w-]{35,} | ya29\.[\w.-]{30,}
      | xox[a-z]-[\w-]{10,} | xapp-\d-[\w-]{10,} | (?:hf|npm|gsk)_[A-Za-z0-9]{30,} | pypi-[\w-]{50,}
      | SG\.[\w-]{20,30}\.[\w-]{30,} | (?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+
      | (?<=hooks\.slack\.com/services/)[\w/]{20,}
    )""",
    re.VERBOSE | re.ASCII,
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----"
    r"(?:[A-Za-z0-9+/=\s\\:,]|-(?!----))*+(?:-----END [A-Z ]{0,40}-----)?"
)
# A password may hold `@`, `#` or `/` that nobody escaped; `host:8080/a@b` and `git@host:a/b@main` hold none.
_URL_PASSWORD = re.compile(
    r"://(?:[^\s:/@]{0,100}:(?!\d{1,5}[/?#])|[^\s:/]{1,100}:(?![^@]{0,256}/))([^\s\"'<>]{1,256})@(?=[\w\[/])"
)
_AUTHORIZATION = re.compile(
    r"(?i:authorization[\"']?[ \t]{0,4}[:=][ \t]{0,4}[\"']?(?:bearer|basic|token) |bearer (?=[\w.~+/-]{0,40}\d))"
    r"([\w.~+/-]{8,}=*)",
    re.ASCII,
)
_OTHER_PLACES = (
    re.compile(r"\bcurl [^\n]{0,200}?(?<= )(?:-u|--user) [\"']?[^\s:]{1,100}:([^\s\"']{1,256})"),
    re.compile(r"\bmysql\w{0,5} [^\n]{0,200}?(?<= )-p[\"']?([^\s\"']{1,256})"),
    re.compile(r"(?:\bPASSWORD|(?i:\b(?:with|login|encrypted) password|\bidentified by)) '([^'\n]{1,256})'"),
    re.compile(r"\b(?:ENV|ARG) \w{0,60}(?:PASSWORD|SECRET|TOKEN|_KEY) +[\"']?([^\s\"'=]{1,4096})"),
    re.compile(r"(?i)<(?:password|secret|token|api_?key)>([^<\n]{1,4096})</"),
    re.compile(r"(?<=\w):([^\s:@]{1,256})@(?:tcp|unix)\("),
)
_ASSIGNMENT = re.compile(
    r"""(?P<flag>--(?:[a-z]{1,20}-){0,3})?
    (?P<name>pass(?:word|wd|phrase) | (?<=[_.-])(?:pass|pwd) | (?<=;)pwd | secret | token | credentials?
      | (?:api|access|secret|private|signing|encryption|account|master|auth|app)[_ -]?key(?:_base)?
      | (?-i:(?<=[A-Z]_)KEY) | 密码 | 口令 | 密钥 | 令牌)
    (?:_?\d{1,2} | _(?:prod|production|dev|staging|stage|test|live|qa|old|new|value))?
    (?:\\?["'`*]){0,2} \]? (?::[ ]str(?:ing)?(?=[ ]?=))?
    (?P<link>[ \t]{0,8}(?::=|=>|=(?!=)|[:：]) | [ ]is[ ] | [ ]?[是为] | (?(flag)[ ]|(?!)))[ \t]{0,8}
    (?: \\"(?P<escaped>[^"\\\n]{1,4096})\\" | "(?P<double>[^"\n]{1,4096})" | '(?P<single>[^'\n]{1,4096})'
      | `(?P<ticks>[^`\n]{1,4096})` | \\?["']?(?P<bare>[!#-&(-\[\]-_a-~\u00a1-\u1fff]+) )""",
    re.VERBOSE | re.IGNORECASE,
)
# Values that point at a secret, or describe one, without being one.
_REFERENCE = re.compile(
    r"""\$\w+ | \$[{(].* | %\w+% | <.*> | \{\{.* | \{[a-z_.]*\}? | \[masked\]? | [*.…x]+
      | (?:~|\.{1,2})/.* | (?:/[a-z._-]+){2,} | [a-z_./-]+\.(?:ya?ml|json|toml|env|pem|key|txt)
      | [A-Z][A-Z\d]{0,15}(?:_[A-Z][A-Z\d]{0,15})+ | (?:AES|RSA|SHA|HMAC|[EHPR]S|SM|Ed)-?\d{1,5}(?:-[A-Za-z]+)*
      | (?:[a-z_]|[A-Za-z]+\.|[A-Z][a-z]+(?=[A-Z]))[A-Za-z_.]*[(\[].* | [A-Z][a-z]+[(\[][a-z_=.]*
      | (?:process|os|self|env|settings|config|secrets|args)\.[\w.]+
      | (?i:true|false|null|none|nil|str|string|int|bool|required|optional)""",
    re.VERBOSE,
)
# Default passwords that are also everyday words: masked where assigned, but not wherever they recur.
_EVERYDAY = frozenset({"postgres", "password", "secret", "example", "localhost", "default", "testing"})
_MAX_RECURRING = 50

_own_secrets: set[str] = set()


def register(secret: str | None) -> None:
    """Mask one of jth's own credentials from now on, wherever it stands."""
    if secret and len(secret) >= 12:  # a shorter one may well be an everyday word
        _own_secrets.add(secret)


def mask(text: str, known: Iterable[str] = ()) -> str:
    """Mask credentials, and any of the `known` secret values wherever they stand."""
    return masked_slice(text, secret_spans(text, known), 0, len(text))


def secret_spans(text: str, known: Iterable[str] = ()) -> list[Span]:
    """Where the secrets are: sorted, and not overlapping."""
    spans = list(_recognised(text))
    values = [*_own_secrets, *known, *distinctive_values(text, spans)]
    for value in list(dict.fromkeys(values))[:_MAX_RECURRING]:
        recurrence = rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])){re.escape(value)}(?![A-Za-z0-9])"
        spans += (found.span() for found in re.finditer(recurrence, text))
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def distinctive_values(text: str, spans: Iterable[Span]) -> list[str]:
    """The secrets that should be masked even where nothing around them gives them away."""
    values = (text[start:end] for start, end in spans)
    return [value for value in values if 6 <= len(value) <= 256 and value.lower() not in _EVERYDAY]


def masked_slice(text: str, spans: Iterable[Span], start: int, end: int) -> str:
    """`text[start:end]` with its secrets masked, also those that the slice cuts through."""
    parts = []
    for secret_start, secret_end in spans:
        if secret_end > start and secret_start < end:
            parts += [text[start:secret_start], MASK]
            start = secret_end
    return "".join([*parts, text[start:end]])


def _recognised(text: str) -> Iterator[Span]:
    for pattern in (_TOKENS, _PRIVATE_KEY):
        yield from (found.span() for found in pattern.finditer(text))
    for pattern in (_URL_PASSWORD, _AUTHORIZATION, *_OTHER_PLACES):
        yield from (found.span(1) for found in pattern.finditer(text) if not _REFERENCE.fullmatch(found[1]))
    for found in _ASSIGNMENT.finditer(text):
        group = found.lastgroup or "bare"
        value = found[group].rstrip(".,;:)]}") if group == "bare" else found[group]
        # Most names that end in _KEY, such as CACHE_KEY, hold no secret; one that does looks random.
        is_plain_key = found["name"] == "KEY" and not re.fullmatch(r"(?=\D*\d)(?=[^A-Za-z]*[A-Za-z])[^\s:]{12,}", value)
        if (
            value
            and not (is_plain_key or _REFERENCE.fullmatch(value))
            and (group != "bare" or _is_bare_secret(found, value))
        ):
            yield found.start(group), found.start(group) + len(value)


def _is_bare_secret(found: re.Match[str], value: str) -> bool:
    """Tell `token: 9f8e7d` and `password=swordfish` from prose such as `token: rotate it monthly`."""
    is_password = found["name"].lower().startswith(("p", "密码", "口令"))
    link = found["link"].strip()
    if not is_password and (len(value) < 4 or (value.isdigit() and len(value) < 8)):
        return False
    if link in ("=", ":=", "=>"):
        return True
    if not re.fullmatch(r"[A-Za-z-]{1,19}", value):
        return len(value) >= 6 and not value.startswith("--")
    rest = found.string[found.end() : found.end() + 2] if value == found["bare"] else "."
    if not link:  # after an option: `--password swordfish -h db`, but not `the --password flag is`
        return is_password and value[0] != "-" and (rest[:1] in ("", "\n", "`") or rest == " -")
    return rest[:1] in ("", "\n") and (link in (":", "：") or (is_password and link in ("是", "为")))
