"""What a command prints: a result as sentences and short tables, one-line messages, and progress.

rich draws the tables. Its markup is switched off and control characters are spelled out, so that a level in the user's
data cannot drive the terminal.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from aliaskit.analysis.advice.ranking import decide
from aliaskit.base.progress import COMPILING, showing_progress, watching
from aliaskit.base.wording import printable
from aliaskit.reporting.opening import Case
from aliaskit.reporting.summaries import main_grid, unseen_grid
from aliaskit.reporting.tables import Grid

# Sentences wrap, a Text is code and never does, and a Grid is drawn as a table.
Block: TypeAlias = list[str | Text | Grid]
_SHORT_HEADER = 9  # A longer one takes two lines.


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 110
    return console


def say(message: str, stderr: bool = False) -> None:
    """Print one line. While a progress bar shows, rich prints what goes to stderr above it."""
    print(printable(message), file=sys.stderr if stderr else sys.stdout)


def _table(grid: Grid, room: int) -> Table:
    """Headers wrap and then the padding shrinks, so that figures never have to."""
    least = [
        max(len(word) for text in [header, *(row[at].text for row in grid.rows)] for word in text.split() or [""])
        for at, header in enumerate(grid.headers)
    ]
    spare = (room - sum(least)) // len(least)  # For each column. The box takes 1 of it.
    table = Table(
        box=box.SIMPLE_HEAD,
        padding=(0, min(max(spare - 1, 0), 2), 0, 0),
        pad_edge=False,
        show_edge=False,
        caption=f"and {grid.n_omitted:,} more" if grid.n_omitted else None,
    )
    for header, is_numeric, width in zip(grid.headers, grid.is_numeric, least, strict=True):
        if is_numeric:
            wanted = len(header) if len(header) <= _SHORT_HEADER else (len(header) + 1) // 2 + 1
            affordable = width + 2 * (spare - 3)
            table.add_column(header, justify="right", width=max(width, min(wanted, affordable)), overflow="fold")
        else:
            table.add_column(header, overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(cell.text) for cell in row))
    return table


def _code(code: str) -> Block:
    """Not indented, so that it runs as pasted."""
    return [Text(printable(line)) for line in code.splitlines()]


def _advice(case: Case) -> Iterator[Block]:
    if case.first is None:
        return
    yield [f"What to do: {case.first.text}"]
    yield _code(case.first.code)
    for step in case.further:
        yield [step.text]
        yield _code(step.code)
    if case.decision.remedy and case.decision.remedy.kind != "keep":
        yield ["For other things you could do, pass --output page.html or --json."]


def _blocks(result: Any) -> Iterator[Block]:
    """Each block is worked out only when it is asked for, so that none waits for a later one."""
    if result.kind == "audit":
        case = Case(result, [], decide(result.bare_standing))
        yield [case.decision.sentence, *case.remarks]
        # Each alternative costs as much to measure as the audit did, so only a page or JSON waits for them.
        case = Case(result, [], decide(result.first_standing))
        yield from _advice(case)
        yield [scores] if (scores := case.scores) else []
    else:
        case = Case.of(result)
        yield [case.decision.sentence, *case.remarks]
        yield [main_grid(result)]
        if result.kind == "structure":
            yield [*result.short_equations[:8], *result.alias_chains[:16]]
        yield from _advice(case)
    yield [*case.drift]
    yield [f"- {sentence}" for sentence in case.findings]
    if result.kind == "audit":
        yield [main_grid(result)]
        yield [unseen_grid(result)] if result.has_new_rows else []


def passages(result: Any) -> Iterator[str]:
    """A result as text: the verdict, what to do and the figures behind it, and then the details."""
    console = _console()
    for block in _blocks(result):
        with console.capture() as captured:
            for item in block:
                if isinstance(item, Text):
                    console.print(item, soft_wrap=True)
                elif isinstance(item, str):
                    console.print(printable(item), soft_wrap=not console.is_terminal)
                elif item.rows:
                    if item.title:
                        console.print(item.title)
                    console.print(_table(item, console.width))
        if text := captured.get():
            yield text.removesuffix("\n")


def show(result: Any) -> None:
    """Print each passage as soon as it is known. The progress bar is cleared before each."""
    next_passage = showing_progress("Working", delay=0.3)(partial(next, passages(result), None))
    for at, passage in enumerate(iter(next_passage, None)):
        print("\n" * bool(at) + passage, flush=True)


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """For a command: say once if code is being compiled."""
    announced: set[str] = set()

    def announce(task: str, _done: int, _total: int) -> None:
        if task == COMPILING and task not in announced:
            announced.add(task)
            say("Compiling, which takes a few seconds. Later runs reuse the compiled code.", stderr=True)

    with watching(announce):
        yield
