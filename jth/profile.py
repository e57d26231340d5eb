"""Which settings apply to a caller, found without parsing them: hooks cannot afford the import."""

import os

from jth import bindings, files
from jth.errors import InputError

PATH_VARIABLES = ("JTH_DATA_DIR", "JTH_PG_DATA_DIR", "JTH_PG_BIN_DIR")
VARIABLES = (
    *PATH_VARIABLES,
    "JTH_DATABASE_URL",
    "JTH_DATABASE_DIRECT_URL",
    "EMBEDDING_BASE_URL",
    "EMBEDDING_API_KEY",
    "EMBEDDING_MODEL",
    "EMBEDDING_DIMENSIONS",
    "EMBEDDING_TIMEOUT_MS",
    "EMBEDDING_BATCH_SIZE",
    "EMBEDDING_INCLUDE_QUOTES",
    "JTH_EXTRACT_BASE_URL",
    "JTH_EXTRACT_API_KEY",
    "JTH_EXTRACT_MODEL",
    "JTH_EXTRACT_TIMEOUT_MS",
)
# These decide where a declaration's text ends up.
DESTINATION_VARIABLES = ("JTH_DATABASE_URL", "JTH_PG_DATA_DIR", "EMBEDDING_BASE_URL", "EMBEDDING_MODEL")


class Profile:
    """A settings file, the process variables that override it, and the data folder they lead to."""

    def __init__(self, settings_file: str, data_dir: str | None = None) -> None:
        self.settings_file = settings_file
        self.overrides = {name: os.environ[name].strip() for name in VARIABLES if name in os.environ}
        for name in PATH_VARIABLES:
            if self.overrides.get(name):
                self.overrides[name] = _absolute(self.overrides[name], os.curdir)
        named = self.overrides.pop("JTH_DATA_DIR", None)
        self.data_dir = data_dir or named or self.saved("JTH_DATA_DIR") or _absolute("~/.jth", "")

    def saved(self, name: str) -> str | None:
        """One value of the settings file, which is parsed only if it mentions the name."""
        mentioned = name.encode() in (files.read(self.settings_file) or b"").upper()
        return read_settings_file(self.settings_file).get(name) if mentioned else None

    def fingerprint(self) -> str:
        """Changes with the settings, and with each installation of jth."""
        # Not the mtime: uv links an unchanged file from its cache, with the time that it had in the last release.
        # Nor the version, which an MCP server that outlives an upgrade has wrong.
        installation = (__file__, os.lstat(__file__).st_ctime_ns)
        content = files.read(self.settings_file)
        overrides = sorted(pair for pair in self.overrides.items() if not _is_saved(content or b"", *pair))
        return files.digest(installation, self.settings_file, content, overrides)

    def record_dirs(self) -> set[str]:
        """Where a project is recorded: also in the default data folder, the only one a bare command knows."""
        return {self.data_dir, Profile(default_file()).data_dir}

    def path(self, *parts: str) -> str:
        return os.path.join(self.data_dir, *parts)


def config_dir() -> str:
    return _absolute(os.environ.get("JTH_CONFIG_DIR") or "~/.jt-harness", os.curdir)


def default_file() -> str:
    return os.path.join(config_dir(), ".env")


def locate(folder: str, env_file: str | None = None) -> tuple[Profile, bindings.Binding | None]:
    """The settings that apply in a folder, and the connected project that it belongs to."""
    default = Profile(default_file())
    if named := env_file or os.environ.get("JTH_ENV_FILE"):
        profile = Profile(_absolute(named, os.curdir))
        return profile, bindings.find(profile.data_dir, folder) or bindings.find(default.data_dir, folder)
    binding = bindings.find(default.data_dir, folder)
    if binding and binding.settings_file != default.settings_file:
        return Profile(binding.settings_file), binding
    return default, binding


def read_settings_file(path: str) -> dict[str, str]:
    """The file's variables, with paths made absolute. Nothing is interpolated: passwords hold `$`."""
    from dotenv.parser import parse_stream

    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except FileNotFoundError:
        return {}
    except (OSError, UnicodeDecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise InputError(f"Cannot read the settings file {path}: {reason}.") from None
    values = {}
    for line in lines:
        if line.error or (line.key and line.value is None):
            source = line.original.string
            number = line.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            raise InputError(f"{path}, line {number}: expected NAME=value.")
        if line.key and line.value is not None:
            values[line.key.upper()] = line.value.strip()
    for name in PATH_VARIABLES:
        if values.get(name):
            values[name] = _absolute(values[name], os.path.dirname(path))
    return values


def _is_saved(content: bytes, name: str, value: str) -> bool:
    """Whether a variable plainly repeats the file, so that a terminal which has it shares its hooks' process."""
    lines = [line for line in os.fsdecode(content).splitlines() if name in line.upper()]
    return lines in ([f"{name}={value}"], [f"{name}='{value}'"])


def _absolute(path: str, base: str) -> str:
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))
