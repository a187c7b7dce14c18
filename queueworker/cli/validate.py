"""The command that checks files offline."""

from pathlib import Path
from typing import Any, BinaryIO

import click

from queueworker.terminal import options
from queueworker.terminal.printing import line, show


@click.command()
@click.argument("file", required=False, type=Path)
@click.option("--settings", type=Path, envvar="QUEUEWORKER_SETTINGS", show_envvar=True, help="Settings file.")
@click.option(
    "--manifests", type=click.File("rb"), help="Check the output of `helm template` instead; - is stdin."
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@options.output
def validate(
    file: Path | None, settings: Path | None, manifests: BinaryIO | None, strict: bool, output: str
) -> None:
    """Check a file of policies or of profiles; without FILE, the settings and the files they name.

    \b
    Example: queueworker validate policy.yaml
    """
    from queueworker.cli.manifests import validate_rendered
    from queueworker.reports.validation import validate

    if manifests and file:
        raise click.UsageError("Pass FILE or --manifests, not both.")
    if manifests:
        report = validate_rendered(manifests.read(), strict=strict)
    else:
        report = validate(file, settings, strict=strict)
    show(output, report, _print)
    if not report["valid"]:
        raise SystemExit(2)


def _print(report: dict[str, Any]) -> None:
    for finding in report["findings"]:
        line(f"{finding['level']}: {finding['text']}", "red" if finding["level"] == "error" else "yellow")
    if report["valid"]:
        line(f"Valid: {', '.join(report['files']) or 'no settings file is named, so the defaults hold'}.")
    for profile in report["profiles"]:
        line(f"  profile {profile}")
    for policy in report["policies"]:
        line(f"  policy {policy}")
