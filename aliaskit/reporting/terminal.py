"""Results, notes and progress on a terminal. Nothing here reads users' text as markup."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from aliaskit.base.progress import COMPILING, watching
from aliaskit.base.wording import printable
from aliaskit.reporting.tables import Grid, main_grid


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 110
    return console


def say(message: str, stderr: bool = False) -> None:
    _console(stderr).print(printable(message), soft_wrap=True)


def _table(grid: Grid) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        show_edge=False,
        caption=f"and {grid.n_omitted:,} more" if grid.n_omitted else None,
    )
    for at, (header, is_numeric) in enumerate(zip(grid.headers, grid.is_numeric, strict=True)):
        # Headers wrap, so that figures never have to.
        least = max(len(word) for word in [*header.split(), *(row[at].text for row in grid.rows)])
        width = max(least, (len(header) + 1) // 2 + 1) if is_numeric else None
        table.add_column(header, justify="right" if is_numeric else "left", width=width, overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(cell.text) for cell in row))
    return table


def describe(result: Any) -> str:
    """The verdict, a short table, the findings or notes, and what to do."""
    console, grid = _console(), main_grid(result)
    remarks = [f"- {sentence}" for sentence in getattr(result, "findings", None) or getattr(result, "notes", [])]
    steps = [line for step in result.advice for line in (f"- {step.text}", f"    {step.code}") if line.strip()]
    equations = result.short_equations[:8] + result.alias_chains[:16] if result.kind == "structure" else []
    table: Table | list[str] = _table(grid) if grid.rows else []
    parts = [result.verdict, table, equations, remarks, ["What to do", *steps] if steps else []]
    with console.capture() as captured:
        for part in filter(lambda part: part != [], parts):
            for item in [part] if isinstance(part, Table) else map(printable, part):
                console.print(item, soft_wrap=isinstance(item, str) and not console.is_terminal)
            console.print()
    return captured.get().rstrip()


@contextmanager
def progress() -> Iterator[None]:
    """Say once if code is being compiled, and on a terminal show a bar for each long task."""
    announced, tasks, console = set(), {}, _console(stderr=True)
    with ExitStack() as stack:
        bars = None
        if sys.stderr.isatty():
            from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

            columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
            bars = stack.enter_context(Progress(*columns, console=console, transient=True, redirect_stdout=False))
            bars.add_task("Working", total=None)

        def watch(task: str, done: int, total: int) -> None:
            if task == COMPILING and task not in announced:
                announced.add(task)
                console.print("Compiling, which takes a few seconds. Later runs reuse the compiled code.")
            elif task != COMPILING and bars is not None:
                if task not in tasks:
                    tasks[task] = bars.add_task(task)
                bars.update(tasks[task], completed=done, total=total, visible=done < total)

        stack.enter_context(watching(watch))
        yield
