"""The `aliaskit` program: it gathers the commands, runs one, and turns any failure into a message and an exit status.

A command imports its analysis only when it runs, so that --help is instant.
"""

import atexit
import gc
import importlib
import sys
import traceback
from typing import Annotated, NoReturn

import typer
from typer import Option

import aliaskit
from aliaskit.base.errors import InputError, on_command_line
from aliaskit.base.threads import n_threads
from aliaskit.base.wording import printable
from aliaskit.cli.groups import with_groups_expanded
from aliaskit.cli.process import stopped_by_signals, tolerating_closed_pipes
from aliaskit.cli.status import BAD_INPUT, CRASHED, MACHINE_FAULT

# Each is a module of this package, with a function `run` and an `EXAMPLE`.
COMMANDS = ("simulate", "audit", "effects", "compare", "aliases", "fit")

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
def _root(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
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
    with tolerating_closed_pipes():
        try:
            with stopped_by_signals():
                _run(command)
        except InputError as error:
            _fail(str(error), BAD_INPUT)
        except MemoryError as error:
            _fail(f"The machine ran out of memory. {printable(str(error))}", MACHINE_FAULT)
        except OSError as error:
            _fail(f"The operating system stopped the command: {printable(str(error))}.", MACHINE_FAULT)
        except Exception:  # Python would exit with 1, which means a limit exceeded.
            traceback.print_exc()
            sys.exit(CRASHED)


def _run(command: str | None) -> None:
    n_threads()  # Refuse a bad NUMBA_NUM_THREADS before numba stumbles on it.
    group = typer.main.get_group(app)
    entry = group if command is None else group.commands[command]
    name = "aliaskit" if command is None else f"python -m aliaskit.{command}"
    try:
        # On Windows typer would expand a quoted glob, and so turn most of --new-data's files into training files.
        entry.main(prog_name=name, windows_expand_args=False)
    except SystemExit as stop:
        if isinstance(stop.__context__, typer.Abort):  # typer's answer to any EOFError, with status 1.
            raise RuntimeError("A file ended early.") from stop.__context__
        raise


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {message}".strip(), file=sys.stderr)
    sys.exit(status)
