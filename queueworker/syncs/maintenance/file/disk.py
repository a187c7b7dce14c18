"""The maintenance file on disk, and the last version of it that loaded."""

from functools import cached_property
from pathlib import Path

from queueworker import logs
from queueworker.contract import Files, InForce, Validation
from queueworker.errors import UsageError
from queueworker.formats import yamlfile
from ..settings import Settings
from . import loader
from .config import Config

_REJECTED = "the maintenance file was rejected, and the last good one stays in force"


class ConfigFile(Files):
    def __init__(self, settings: Settings, namespace: str) -> None:
        self._settings, self._namespace = settings, namespace
        self._rejected: str | None = None

    @cached_property
    def config(self) -> Config:
        """It is read on first use, since a watcher needs neither the file nor its secrets."""
        self._seen = self._tried = self._read()
        return self._load(self._tried)

    def in_force(self) -> InForce:
        return InForce(self.config.version, self.config.fingerprint, self._rejected, self._warnings)

    def reload(self) -> None:
        """It compares content, so a swapped symlink counts too."""
        if "config" not in vars(self):
            return
        previous, self._seen = self._seen, self._read()
        if self._seen != previous or self._seen == self._tried:
            return  # A file that is half written may be valid, so two reads in a row must agree.
        self._tried = self._seen
        try:
            self.config, self._rejected = self._load(self._tried), None
        except UsageError as error:
            self._rejected = f"{_REJECTED}: {str(error).splitlines()[0]}"
            logs.warning("config-rejected", error=str(error))
        else:
            logs.info("config-reloaded", version=self.config.version)

    def validate(self, found: Validation, given: Path | None) -> None:
        if path := given or self._settings.file:
            found.files.append(str(path))
            loaded = loader.load(yamlfile.read_bytes(path), str(path), self._settings)
            found.findings += loaded.findings
            found.profiles += loaded.config.profiles if loaded.config else ()

    def pause_names(self) -> list[str] | None:
        try:
            return list(self.config.profiles)
        except UsageError:  # A broken file must not stand in the way of a pause.
            return None

    def _read(self) -> bytes | str:
        """The content, or why there is none."""
        if not self._settings.file:
            return "these settings name no maintenance file; pass --settings, as the workers have it"
        try:
            return yamlfile.read_bytes(self._settings.file)
        except UsageError as error:
            return str(error)

    def _load(self, content: bytes | str) -> Config:
        if isinstance(content, str):
            raise UsageError(content)
        loaded = loader.load(content, str(self._settings.file), self._settings, self._namespace)
        if loaded.config is None:
            raise yamlfile.YamlError(*(finding for finding in loaded.findings if finding.level == "error"))
        self._warnings = tuple(finding.text for finding in loaded.findings)
        for warning in self._warnings:
            logs.info("config-warning", warning=warning)
        return loaded.config
