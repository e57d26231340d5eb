"""The settings while `jth init` works on them: the file's, the process's and the answers, saved only at the end."""

import os

from jth import bindings, files, settings
from jth.errors import JthError
from jth.profile import DESTINATION_VARIABLES, Profile, read_settings_file


class Draft:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.answers: dict[str, str] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._saved = read_settings_file(profile.settings_file)

    def values(self) -> dict[str, str]:
        return self._saved | self.profile.overrides | self.answers

    def parsed(self, **overrides: str) -> settings.Settings:
        return settings.parse(self.profile, self.values() | overrides)

    def leave_shared_file_alone(self, root: str) -> None:
        """Saving a new destination into a file that other projects use would send their memory there too."""
        shared = self.profile.settings_file
        redirects = [name for name in self._lacking() if name in (*DESTINATION_VARIABLES, "JTH_DATA_DIR")]
        others = bindings.every(self._saved.get("JTH_DATA_DIR") or os.path.expanduser("~/.jth"))
        if redirects and any(
            each.has_memory and each.settings_file == shared and each.root != root and os.path.isdir(each.root)
            for each in others
        ):
            own = os.path.join(os.path.dirname(shared), f"{files.digest(root)}.env")
            self.profile = Profile(own, self.profile.data_dir)
            self.answers |= {name: value for name, value in self._saved.items() if name not in self.profile.overrides}
            self._saved = {}
            self.notes.append(f"Other projects use {shared}, so this one has a settings file of its own.")

    def save(self) -> None:
        """Hosts do not pass process variables on reliably, so the file has to have them."""
        path, lacking = self.profile.settings_file, self._lacking()
        try:
            settings.save(path, lacking | self.answers)
        except OSError as error:
            raise JthError(f"Cannot write the settings file {path}: {error.strerror}.") from None
        if lacking:
            self.notes.append(f"Saved {', '.join(lacking)} from the environment to {path}.")
        saved = self._saved | lacking | self.answers
        for name, value in self.profile.overrides.items():
            if saved.get(name, "") != value:
                self.warnings.append(
                    f"{name} in this terminal differs from the settings file, which hooks may use instead."
                )

    def _lacking(self) -> dict[str, str]:
        """The process variables that the settings file does not have."""
        inherited = dict(self.profile.overrides)
        if os.environ.get("JTH_DATA_DIR"):
            inherited["JTH_DATA_DIR"] = self.profile.data_dir
        return {
            name: value
            for name, value in inherited.items()
            if value and not (self._saved.get(name) or name in self.answers)
        }
