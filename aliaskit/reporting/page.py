"""`write_report`, which saves results as a page or another kind of file, and the view of a result in a notebook.

The code that draws is imported only when it is called, because matplotlib is slow to import.
"""

import os
from html import escape
from pathlib import Path

from aliaskit.analysis.result import Result
from aliaskit.base.errors import InputError
from aliaskit.base.progress import showing_progress
from aliaskit.base.writing import write_whole
from aliaskit.reporting import exports


@showing_progress("Writing the report")
def write_report(
    path: str | os.PathLike[str], *results: Result, title: str | None = None, data: str | None = None
) -> Path:
    """Write results as one HTML page, which opens with one verdict and what to do about it.

    The page loads nothing from outside, and reads without JavaScript. It holds levels from your data, so forward it
    only to those who may see them. The same results give the same bytes, and the file appears whole or not at all.

    Parameters
    ----------
    path : str or path
        It ends in .html. For one result it may also end in .png, .svg or .pdf (the main figure), .csv (the main
        table) or .json (all tables).
    *results
        From `audit`, `effects`, `compare`, `alias_structure` and `collision_curves`. Several audits stand side by side.
    title : str or None
        The page's title. By default it names the features, the outcome and the data.
    data : str or None
        What to call the data, such as its file's name. Without it the page gives the number of rows alone.

    Returns
    -------
    Path

    Notes
    -----
    The main figure, which `result.plot` also draws, depends on the kind of result:

    - an audit: the gain lost against width or, if there is no such share, the worst feature's signal lost;
    - effects: each level's effect as encoded, against one-hot's;
    - a comparison: each encoder's held-out score;
    - an alias structure: the correlations between columns;
    - curves: the share of levels that collide, against width.

    Examples
    --------
    >>> import tempfile, aliaskit as ak
    >>> found = ak.audit(["yew", "yew", "birch"], "tree")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = ak.write_report(f"{folder}/trees.html", found, data="the survey").read_text("utf-8")
    >>> "<title>Aliasing of tree, in the survey, 3 rows</title>" in page
    True
    """
    target = exports.checked_output(path)
    kind = target.suffix.lower()[1:]
    for result in results or [None]:
        if not isinstance(result, Result):
            raise InputError(
                "write_report takes results of audit, effects, compare, alias_structure or collision_curves after the "
                f"path; got {type(result).__name__ if results else 'none'}."
            )
    for argument, text in (("title", title), ("data", data)):
        if not isinstance(text, str | None):
            raise InputError(f"{argument} is a name for the page to show, so it is text; got {type(text).__name__}.")
    if kind in ("html", "htm"):
        from aliaskit.reporting.layout import render_page

        content = render_page(results, title, data).encode()
    elif len(results) > 1:
        raise InputError(f"A .{kind} file holds one result; got {len(results)}. Write an .html page, or a file each.")
    else:
        content = exports.export(results[0], kind)
    write_whole(target, content)
    return target


@showing_progress("Drawing the report")
def notebook_view(result: Result) -> str:
    """The page in a frame of its own, so that its styles and the notebook's do not meet."""
    from aliaskit.reporting.layout import render_page

    page = escape(render_page([result], in_notebook=True))
    style = "width:100%;height:38rem;border:0"
    return f'<iframe title="aliaskit report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
