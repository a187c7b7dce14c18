"""The reference pages that are made from the code. `make docs` rewrites them."""

from pathlib import Path

import click
import yaml

from queueworker.cli import cli

ROOT = Path(__file__).parents[2]
MADE = "<!-- `make docs` writes this page from {}. -->"
COMMON = ("settings", "kubeconfig", "context", "redis_url", "install", "log_format", "kube_context")


def commands():
    yield from (MADE.format("the commands' help"), "# Commands", "")
    yield "Exit codes: 0 is done, 1 failed, and 2 wrong usage or settings. Each has `--help`."
    yield "The flags that choose the cluster, Redis and the settings are in [Settings](settings.md)."
    yield from _commands_in(cli, click.Context(cli, info_name="queueworker"))


def _commands_in(group, parent):
    for name, command in sorted(group.commands.items()):
        context = click.Context(command, parent, name)
        if isinstance(command, click.Group):
            yield from _commands_in(command, context)
            continue
        arguments = [each for each in command.collect_usage_pieces(context) if each != "[OPTIONS]"]
        yield from ("", f"## {' '.join([context.command_path.removeprefix('queueworker '), *arguments])}", "")
        yield _words(command.help.partition("\b")[0])
        own = (each for each in command.params if isinstance(each, click.Option) and each.name not in COMMON)
        options = (each.get_help_record(context) for each in own)
        listed = [f"- `{flags}` {_words(text)}".rstrip() for flags, text in filter(None, options)]
        yield from ["", *listed] if listed else []


def crds():
    yield from (MADE.format("helm/crds"), "# CRD fields", "")
    yield "All are in `queueworker.dev/v1alpha1`, and belong to no namespace. `kubectl explain` has the same."
    for file in sorted((ROOT / "helm/crds").iterdir()):
        spec = yaml.safe_load(file.read_text())["spec"]
        schema = spec["versions"][0]["schema"]["openAPIV3Schema"]
        yield from ("", f"## {spec['names']['kind']}", "", _words(schema.get("description", "")), "")
        yield from ("| Field | Meaning |", "|---|---|", *_fields(schema, ""))


def _fields(schema, path):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        here = f"{path}{name}{'[]' * ('properties' in field.get('items', ()))}"
        if "description" in field:
            yield f"| `{here}` | {_words(field['description'])} |"
        yield from _fields(field, f"{here}.") if name != "conditions" else ()


def _words(text):
    return " ".join(text.split())


PAGES = {ROOT / f"docs/reference/{page.__name__}.md": "\n".join(page()) + "\n" for page in (commands, crds)}

if __name__ == "__main__":
    for path, text in PAGES.items():
        path.write_text(text)
