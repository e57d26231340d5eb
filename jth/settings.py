"""The effective settings: the file's values under the process variables, checked and typed."""

import difflib
import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from jth import files
from jth.errors import InputError
from jth.profile import DESTINATION_VARIABLES, VARIABLES, Profile, default_file, read_settings_file

LOCAL_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
_SWITCHES = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


@dataclass(frozen=True)
class EmbeddingSettings:
    model: str
    base_url: str | None = field(repr=False)
    api_key: str | None = field(repr=False)
    dimensions: int | None
    timeout: float
    batch_size: int
    include_quotes: bool

    @property
    def recipe(self) -> str:
        return "statement+quote" if self.include_quotes else "statement"

    @property
    def key(self) -> str:
        """Names this provider and model in the queue, without giving either away."""
        return files.digest(self.base_url, self.model, self.dimensions, self.recipe)


@dataclass(frozen=True)
class ExtractionSettings:
    base_url: str = field(repr=False)
    api_key: str | None = field(repr=False)
    model: str | None
    timeout_ms: int


@dataclass(frozen=True)
class Settings:
    profile: Profile
    database_url: str | None = field(repr=False)
    direct_url: str | None = field(repr=False)
    pg_data_dir: str | None
    pg_bin_dir: str | None
    embedding: EmbeddingSettings | None
    extraction: ExtractionSettings | None
    values: dict[str, str] = field(repr=False)

    def accepts(self, settings_file: str, overrides: dict[str, str]) -> bool:
        """Whether a hook that ran under that file and those override digests meant this destination."""
        if settings_file != self.profile.settings_file:
            return False
        saved = read_settings_file(settings_file)
        return all(
            overrides.get(name, files.digest(saved.get(name, ""))) == files.digest(self.values.get(name, ""))
            for name in DESTINATION_VARIABLES
        )


def load(profile: Profile) -> Settings:
    path = profile.settings_file
    # Only the default file may be absent: any other would silently turn into the wrong database.
    if path != default_file() and not os.path.exists(path):
        raise InputError(f"The settings file {path} does not exist. Restore it, or run `jth init`.")
    return parse(profile, read_settings_file(path) | profile.overrides)


def parse(profile: Profile, values: dict[str, str]) -> Settings:
    # A misspelt name would silently choose the default database or embedder. Other programs' names may stay.
    for name in values.keys() - {*VARIABLES, "JTH_DISABLE"}:
        if meant := difflib.get_close_matches(name, VARIABLES, 1, 0.9):
            raise InputError(f"{profile.settings_file} sets {name}. Did you mean {meant[0]}?")
    return Settings(
        profile=profile,
        database_url=values.get("JTH_DATABASE_URL") or None,
        direct_url=values.get("JTH_DATABASE_DIRECT_URL") or None,
        pg_data_dir=values.get("JTH_PG_DATA_DIR") or None,
        pg_bin_dir=values.get("JTH_PG_BIN_DIR") or None,
        embedding=_embedding(values),
        extraction=_extraction(values),
        values=values,
    )


def save(path: str, values: dict[str, str]) -> None:
    """Set variables in a settings file, keeping its comments and its other lines."""
    from dotenv import set_key

    files.private_dir(os.path.dirname(path))
    if not os.path.exists(path):
        files.write_durably(path, b"# jth's settings. Process variables override them.\n")
    os.chmod(path, 0o600)
    for name, value in values.items():
        set_key(path, name, value, follow_symlinks=True)


def _embedding(values: dict[str, str]) -> EmbeddingSettings | None:
    base_url = values.get("EMBEDDING_BASE_URL", "").rstrip("/") or None
    model = values.get("EMBEDDING_MODEL", "")
    api_key = values.get("EMBEDDING_API_KEY") or None
    if model.lower() == "none":
        return None
    if base_url:
        _check_endpoint("EMBEDDING", base_url, api_key)
        if not model:
            raise InputError("EMBEDDING_BASE_URL is set, so EMBEDDING_MODEL must name one of its models.")
    elif model not in ("", LOCAL_MODEL):
        raise InputError(
            f"EMBEDDING_MODEL is {model!r}, but EMBEDDING_BASE_URL is not set. Set it, or remove "
            "EMBEDDING_MODEL to use the local model."
        )
    quotes = values.get("EMBEDDING_INCLUDE_QUOTES", "").lower()
    if quotes and quotes not in _SWITCHES:
        raise InputError(f"EMBEDDING_INCLUDE_QUOTES must be true or false, not {quotes!r}.")
    return EmbeddingSettings(
        model=model or LOCAL_MODEL,
        base_url=base_url,
        api_key=api_key,
        dimensions=_positive(values, "EMBEDDING_DIMENSIONS"),
        timeout=(_positive(values, "EMBEDDING_TIMEOUT_MS") or 60_000) / 1000,
        batch_size=_positive(values, "EMBEDDING_BATCH_SIZE") or 10,
        include_quotes=_SWITCHES.get(quotes, base_url is None),
    )


def _extraction(values: dict[str, str]) -> ExtractionSettings | None:
    base_url, api_key, model = (values.get(f"JTH_EXTRACT_{name}") or None for name in ("BASE_URL", "API_KEY", "MODEL"))
    if base_url is None:
        return None
    _check_endpoint("JTH_EXTRACT", base_url, api_key)
    return ExtractionSettings(
        base_url.rstrip("/"), api_key, model, _positive(values, "JTH_EXTRACT_TIMEOUT_MS") or 180_000
    )


def _check_endpoint(prefix: str, base_url: str, api_key: str | None) -> None:
    try:
        url = urlsplit(base_url)
        is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(f"{prefix}_BASE_URL must be an http:// or https:// address, such as https://host/v1.")
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise InputError(f"{prefix}_API_KEY holds a character that cannot be sent in a header.")


def _positive(values: dict[str, str], name: str) -> int | None:
    value = values.get(name)
    if not value:
        return None
    if not value.isdecimal() or not 0 < int(value[:10]) < 10**9:
        raise InputError(f"{name} must be a whole number from 1 to 999999999, not {value!r}.")
    return int(value)
