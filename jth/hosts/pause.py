"""Switching all hooks off and on."""

import os

from jth import files
from jth.profile import Profile

_ON = ("1", "true", "yes", "on")


def is_paused(profile: Profile) -> bool:
    value = os.environ["JTH_DISABLE"] if "JTH_DISABLE" in os.environ else profile.saved("JTH_DISABLE")
    return (value or "").lower() in _ON or os.path.exists(profile.path("paused"))


def set_paused(profile: Profile, paused: bool) -> None:
    """For every data folder that a connected project uses."""
    from jth import bindings

    settings_files = {binding.settings_file for folder in profile.record_dirs() for binding in bindings.every(folder)}
    for folder in profile.record_dirs() | {Profile(path).data_dir for path in settings_files}:
        path = os.path.join(files.private_dir(folder), "paused")
        if paused:
            files.write_durably(path, b"")
        else:
            files.remove(path)
