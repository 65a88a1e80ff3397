"""Progress shows to a person who waits, and to nobody else."""

import io
import multiprocessing
import sys
import threading

import pytest

import aliaskit as ak
from aliaskit.base import progress
from aliaskit.base.progress import report, showing_progress
from aliaskit.reporting.terminal import say

ERASE_LINE = "\x1b[2K"


class Terminal(io.StringIO):
    encoding = "utf-8"

    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.changed:
            self.changed.notify_all()
            return super().write(text)

    def shows(self, text):
        with self.changed:
            return self.changed.wait_for(lambda: text in self.getvalue(), 30)


@pytest.fixture
def attach(monkeypatch):
    """Call it in the test, since pytest replaces stderr after fixtures run."""

    def terminal():
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr(progress, "_SECONDS_PER_FRAME", 0.01)
        monkeypatch.setattr(sys, "stderr", Terminal())
        return sys.stderr

    return terminal


def would_draw():
    before = threading.active_count()
    with showing_progress("Working"):
        return threading.active_count() > before


def test_one_line_follows_the_work_and_is_cleared(attach):
    terminal = attach()
    with showing_progress("Outer", delay=0), showing_progress("Inner", delay=0):
        assert terminal.shows("Outer")
        report("Folds", 1, 4)
        other = threading.Thread(target=report, args=("Noise", 1, 2))
        other.start()
        other.join()
        assert terminal.shows("Folds")
        assert terminal.shows("25%")
        report("Folds", 3, 4)
        assert terminal.shows("75%")
        say("A [bold]note.", stderr=True)
    written = terminal.getvalue()
    assert f"{ERASE_LINE}A [bold]note.\n" in written
    assert written.endswith(ERASE_LINE)
    assert not any(text in written for text in ("Inner", "Noise"))


def test_an_error_clears_the_line(attach):
    terminal = attach()
    with pytest.raises(KeyError), showing_progress("Working", delay=0):
        terminal.shows("Working")
        raise KeyError
    assert terminal.getvalue().endswith(ERASE_LINE)
    assert sys.stderr is terminal


def test_a_short_call_shows_nothing(attach, monkeypatch):
    terminal = attach()
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 600)
    assert ak.audit(["oak", "ash"]).verdict
    assert terminal.getvalue() == ""


def test_work_goes_on_without_a_usable_stderr(monkeypatch):
    closed = io.StringIO()
    closed.close()
    for stream in (None, object(), closed):
        monkeypatch.setattr(sys, "stderr", stream)
        assert not would_draw()


def test_pipes_threads_and_workers_stay_quiet(attach, monkeypatch):
    assert not would_draw()
    attach()
    assert would_draw()
    answers = []
    thread = threading.Thread(target=lambda: answers.append(would_draw()))
    thread.start()
    thread.join()
    assert answers == [False]
    monkeypatch.setattr(multiprocessing, "parent_process", object)
    assert not would_draw()


@pytest.mark.parametrize(
    "call",
    [
        lambda data: ak.audit(data, "tree"),
        lambda data: ak.effects(data, "tree", "y"),
        lambda data: ak.compare(data, "tree", "y", encoders=["one-hot"], cv=2),
        lambda data: ak.alias_structure(data, ["tree"]),
        lambda data: ak.collision_curves(10, n_columns=8, repeats=1),
        lambda data: ak.FrequencyAwareEncoder().fit(data["tree"]),
        lambda data: ak.EffectAwareEncoder().fit(data["tree"], data["y"]),
    ],
)
def test_each_long_call_has_one_bar(call, monkeypatch):
    titles = []
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    monkeypatch.setattr(progress, "_draw", lambda title, *_: titles.append(title))
    call({"tree": ["oak", "ash", "yew"] * 10, "y": [1.5, 2, 4, 3, 7] * 6})
    assert len(titles) == 1
