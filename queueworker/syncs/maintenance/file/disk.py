"""The maintenance file on disk, and the last version of it that loaded."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import orjson

from queueworker import logs
from queueworker.contract import Files, InForce, Validation
from queueworker.errors import UsageError
from queueworker.formats import yamlfile
from queueworker.kube.objects import digest, name_of
from ..policy import manifests
from ..settings import Settings
from . import loader
from .config import Config

_REJECTED = "the maintenance file was rejected, and the last good one stays in force"
_REFUSED = "the maintenance file was rejected, so no node is admitted or goes on"
_NO_PROFILES = b"intervals: {requeue: 1h}"


class ConfigFile(Files):
    def __init__(self, settings: Settings, namespace: str) -> None:
        self._settings, self._namespace = settings, namespace
        self.refusal: str | None = None  # This says why a role has no good file at all.
        self._rejected: str | None = None
        self._copy_in_the_cluster: Callable[[], str | None] | None = None
        self._is_outside = False

    @cached_property
    def config(self) -> Config:
        """It is read on first use, since a watcher needs neither the file nor its secrets."""
        self._seen = self._tried = self._read()
        return self._own_or_borrowed(self._tried) if self._copy_in_the_cluster else self._load(self._tried)

    def in_force(self) -> InForce:
        """A role starts even on a file that is refused, so that it can say why, and wait for the edit."""
        if not self._settings.file:
            return InForce()
        if not (self.has_loaded or self.refusal):
            try:
                _ = self.config
            except UsageError as error:
                self._reject(error)
        if self.refusal:
            return InForce(rejected=self.refusal)
        return InForce(self.config.version, self.config.fingerprint, self._rejected, self._warnings)

    def _reject(self, error: UsageError) -> None:
        cause = str(error).splitlines()[0]
        self._rejected = f"{_REJECTED}: {cause}"
        self.refusal = None if self.has_loaded else f"{_REFUSED}: {cause}"
        logs.warning("config-rejected", error=str(error))

    def reload(self) -> None:
        """It compares content, so a swapped symlink counts too."""
        if not (self.has_loaded or self.refusal):
            return
        if self._copy_in_the_cluster and self.has_loaded:
            del self.config
            return
        previous, self._seen = self._seen, self._read()
        if self._seen != previous or self._seen == self._tried:
            return  # A file that is half written may be valid, so two reads in a row must agree.
        self._tried = self._seen
        try:
            self.config, self._rejected, self.refusal = self._load(self._tried), None, None
        except UsageError as error:
            self._reject(error)
        else:
            logs.info("config-reloaded", version=self.config.version)

    def public_copy(self) -> str | None:
        return self._public_copy if self.has_loaded else None

    def borrow(self, copy: Callable[[], str | None], *, always: bool) -> None:
        self._copy_in_the_cluster, self._is_outside = copy, always

    @property
    def has_loaded(self) -> bool:
        return "config" in vars(self)

    def any_config(self) -> tuple[Config, str | None]:
        """For a report that must go on whatever the file holds. It also gives what the reader should know."""
        try:
            return self.config, self._rejected
        except UsageError as error:
            cause = str(error).splitlines()[0]
            return self._load(_NO_PROFILES), f"{cause}. So this goes by the Nodes alone"

    def validate(self, found: Validation, given: Path | None) -> None:
        if path := given or self._settings.file:
            found.files.append(str(path))
            documents = yamlfile.parse_all(content := yamlfile.read_bytes(path), str(path))
            if given and (manifests.are_manifests(documents) or not any(each.data for each in documents)):
                policies, findings = manifests.read(documents or [yamlfile.Document(str(path))])
                found.findings += findings
                found.policies += map(name_of, policies)
                return
            loaded = loader.load(content, str(path), self._settings)
            found.findings += loaded.findings
            found.profiles += loaded.config.profiles if loaded.config else ()

    def _read(self) -> bytes | str:
        """The content, or why there is none."""
        if not self._settings.file:
            return "the settings name no maintenance file; give the install one, or pass --settings"
        try:
            return yamlfile.read_bytes(self._settings.file)
        except UsageError as error:
            return str(error)

    def _own_or_borrowed(self, content: bytes | str) -> Config:
        """Outside the pods, the workers' copy goes first: it is in force, and has their variables."""
        own, self._rejected = None, None
        try:
            own = self._load(content)
            if not self._is_outside:
                return own
            problem = "the workers have not loaded the maintenance file as it now is"
        except UsageError as error:
            failure, problem = error, str(error).splitlines()[0]
        with suppress(ValueError, LookupError, TypeError, UsageError):
            copy = orjson.loads((self._copy_in_the_cluster and self._copy_in_the_cluster()) or "")
            borrowed = self._load(orjson.dumps(copy["file"]), outside=True)
            if isinstance(content, bytes) and digest(content.hex()) != copy["source"]:
                self._rejected = f"{problem}. This goes by the last file that the workers have loaded"
            return borrowed
        if not own:
            raise failure
        return own

    def _load(self, content: bytes | str, *, outside: bool = False) -> Config:
        if isinstance(content, str):
            raise UsageError(content)
        file = self._settings.file or Path()
        name, outside = file.name if self._is_outside else str(file), outside or self._is_outside
        loaded = loader.load(content, name, self._settings, self._namespace, outside=outside)
        if loaded.config is None:
            raise yamlfile.YamlError(*(finding for finding in loaded.findings if finding.level == "error"))
        self._public_copy = orjson.dumps(
            {"source": digest(content.hex()), "file": loaded.config.public}
        ).decode()
        self._warnings = tuple(finding.text for finding in loaded.findings)
        for warning in self._warnings:
            logs.info("config-warning", warning=warning)
        return loaded.config
