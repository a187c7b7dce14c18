"""The command line. Commands import what they need when they run, so that help is instant."""

import gc
import os
import sys
from importlib import import_module
from importlib.util import find_spec

import click

from queueworker.cli import agent, inspection, pausing, questions, roles, setup, validate
from queueworker.errors import QueueworkerError
from queueworker.syncs import BUILT_IN


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="queueworker", prog_name="queueworker")
def cli() -> None:
    """Keeps the nodes of a Kubernetes cluster in order.

    \b
    Example: queueworker demo
    """


_of_syncs = filter(find_spec, (f"queueworker.syncs.{folder}.commands" for folder in BUILT_IN))
for module in (setup, roles, agent, inspection, questions, pausing, validate, *map(import_module, _of_syncs)):
    _commands = [each for each in vars(module).values() if isinstance(each, click.Command)]
    for command in [each for each in _commands if isinstance(each, click.Group)] or _commands:
        cli.add_command(command)
    for command in (pausing.pause, pausing.resume) if hasattr(module, "PAUSE_OPTION") else ():
        command.params.insert(0, module.PAUSE_OPTION)  # A sync's own kind of pause.


def main() -> None:
    gc.set_threshold(20_000)  # We parse much JSON, which holds no cycles for the collector to find.
    try:
        sys.exit(cli(prog_name="queueworker", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        where = error.ctx.command_path if error.ctx else "queueworker"
        message = " ".join(error.format_message().split())
        _fail(f"{message}{'.' * message[-1:].isalnum()} See `{where} --help`.", error.exit_code)
    except click.Abort:
        sys.exit(130)
    except QueueworkerError as error:
        _fail(str(error), error.exit_code)
    except Exception as error:
        if os.environ.get("QUEUEWORKER_DEBUG"):
            raise
        from redis import RedisError

        from queueworker.logs import describe

        hint = "; this is a bug, and QUEUEWORKER_DEBUG=1 shows where"
        _fail(describe(error) + ("" if isinstance(error, RedisError | OSError) else hint), 1)


def _fail(message: str, code: int) -> None:
    for line in message.splitlines():
        click.echo(f"queueworker: {line}", err=True)
    sys.exit(code)
