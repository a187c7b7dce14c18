"""The maintenance file on disk, and the last version of it that loaded."""

from pathlib import Path

from queueworker import logs
from queueworker.errors import UsageError
from queueworker.formats import yamlfile
from queueworker.syncs.maintenance.file import loader
from queueworker.syncs.maintenance.file.config import Config
from queueworker.syncs.maintenance.settings import Settings


class ConfigFile:
    def __init__(self, path: Path, settings: Settings | None = None, namespace: str = "") -> None:
        self.rejected: str | None = None
        self._path = path
        self._settings, self._namespace = settings, namespace
        self._seen = self._tried = self._read()
        self.config = self._load(self._tried)

    def reload(self) -> bool:
        """Whether a new config took effect. It compares content, so a swapped symlink counts too."""
        previous, self._seen = self._seen, self._read()
        if self._seen != previous or self._seen == self._tried:
            return False  # A file that is half written may be valid, so two reads in a row must agree.
        self._tried = self._seen
        try:
            self.config, self.rejected = self._load(self._tried), None
        except UsageError as error:
            cause = str(error).splitlines()[0]
            self.rejected = (
                f"the maintenance file was rejected, and the last good one stays in force: {cause}"
            )
            logs.warning("config-rejected", error=str(error))
            return False
        logs.info("config-reloaded", version=self.config.version)
        return True

    def _read(self) -> bytes | str:
        """The content, or why there is none."""
        try:
            return yamlfile.read_bytes(self._path)
        except UsageError as error:
            return str(error)

    def _load(self, content: bytes | str) -> Config:
        if isinstance(content, str):
            raise UsageError(content)
        loaded = loader.load(content, str(self._path), self._settings, self._namespace)
        if loaded.config is None:
            raise yamlfile.YamlError(*(finding for finding in loaded.findings if finding.level == "error"))
        self.warnings = [finding.text for finding in loaded.findings]
        for finding in loaded.findings:
            logs.info("config-warning", warning=finding.text)
        return loaded.config
