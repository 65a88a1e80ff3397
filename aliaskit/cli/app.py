"""The commands. Each imports only what it uses."""

import atexit
import gc
import importlib
import sys
import traceback
from typing import Annotated

import typer
from typer import Option

import aliaskit
from aliaskit.base.errors import InputError, on_command_line
from aliaskit.cli.groups import with_groups_expanded
from aliaskit.cli.status import BAD_INPUT, CRASHED

# Each is a module of this package, with a function `run` and an `EXAMPLE`.
COMMANDS = ("simulate", "audit", "effects", "compare")

app = typer.Typer(
    help="See what feature hashing aliases, what it does to coefficients, and how to spend the columns better.",
    epilog="Example: aliaskit audit clicks.csv --features site,device --n-columns 4096",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"aliaskit {aliaskit.__version__}")
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, Option("--version", callback=_show_version, help="Print it.")] = False) -> None:
    return


for _name in COMMANDS:
    _module = importlib.import_module(f"aliaskit.cli.{_name}")
    app.command(_name, epilog=_module.EXAMPLE)(with_groups_expanded(_module.run))


@on_command_line()
def main(command: str | None = None) -> None:
    """Run the command line, or just one of its commands."""
    # Imports make many objects that live to the end. Scanning them for cycles costs a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        if command is None:
            app(prog_name="aliaskit")
        else:
            typer.main.get_group(app).commands[command].main(prog_name=f"python -m aliaskit.{command}")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except Exception:  # Python would exit with 1, which a pipeline would read as a limit exceeded.
        traceback.print_exc()
        sys.exit(CRASHED)
