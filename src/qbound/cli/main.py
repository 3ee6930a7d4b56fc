"""The entry point. Commands import what they need when they run, so that help answers at once."""

import errno
import io
import sys
from contextlib import suppress
from typing import Annotated

import typer

from qbound.cli import demo, logs, models, saved, simulators
from qbound.cli.flags import with_groups
from qbound.cli.terminal import note, terminable, without_python
from qbound.core.errors import InputError

BAD_INPUT = 2
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
COMMANDS = {
    "From a log": (
        demo.demo,
        logs.effects,
        logs.fit,
        logs.evaluate,
        saved.recommend,
        saved.sql,
        saved.report,
    ),
    "From a model or a simulator": (
        simulators.play,
        models.solve,
        models.hardness,
        simulators.estimate,
        simulators.simulate,
    ),
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(with_groups(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"qbound {version('qbound')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            help="Show the version.",
            metavar="",
            callback=_print_version,
            is_eager=True,
        ),
    ] = False,
) -> None:
    """Learn readable policies from logs and simulators, and say how far they can be trusted.

    Start with: qbound demo
    """


def _with_flags(error: InputError) -> str:
    """The message, with each keyword that the error carries as the flag of that name, if any."""
    commands = typer.main.get_group(app).commands.values()
    flags = {flag for command in commands for each in command.params for flag in each.opts}
    message = without_python(str(error))
    for keyword in error._keywords:
        name, _, value = keyword.partition("=")
        flag = name.replace("_", "-")
        if f"--{flag}" in flags:
            switch = {"": f"--{flag}", "True": f"--{flag}", "False": f"--no-{flag}"}.get(value)
            message = message.replace(keyword, switch or f"--{flag} " + value.strip("'"), 1)
    return message


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input, or a failed write, ends in a message and status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may be beyond its encoding
    try:
        with terminable():
            try:
                app(arguments, prog_name="qbound")
            finally:
                if not sys.stdout.closed:
                    sys.stdout.flush()
    except InputError as error:
        note(f"Error: {_with_flags(error)}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        note(f"Error: Cannot write {error.filename or 'the output'}: {error.strerror}.")
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again as it exits, and change the status
        sys.exit(BAD_INPUT)
