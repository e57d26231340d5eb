"""Where traces go. The monitor is on for as long as one is saved."""

import os
from urllib.parse import urlsplit

import msgspec

from jth import files
from jth.errors import InputError
from jth.hosts import watch
from jth.profile import Profile


class Destination(msgspec.Struct):
    endpoint: str
    headers: dict[str, str] = {}
    # Set where the collector is the Phoenix that jth runs.
    phoenix_port: int | None = None

    @property
    def shown(self) -> str:
        """Without the parts that may hold a key."""
        url = urlsplit(self.endpoint)
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def checked_endpoint(address: str) -> str:
    """An address without a path gets OTLP's usual one."""
    try:
        url = urlsplit(address)
        is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0 and address.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError("--endpoint must be an OTLP/HTTP address, such as http://127.0.0.1:4318.")
    return url._replace(path=url.path if url.path.strip("/") else "/v1/traces").geturl()


def load(profile: Profile) -> Destination | None:
    content = files.read(path := watch.switch_file(profile))
    try:
        return None if content is None else msgspec.json.decode(content, type=Destination)
    except msgspec.DecodeError:
        raise InputError(f"{path} is damaged. Run `jth monitor stop`, and start it again.") from None


def save(profile: Profile, destination: Destination) -> None:
    files.private_dir(os.path.dirname(path := watch.switch_file(profile)))
    files.write_durably(path, msgspec.json.encode(destination))
