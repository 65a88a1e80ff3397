"""Vowpal Wabbit as the measured model, against training it by hand on the job's own lines."""

import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import aliaskit as ak
from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.compare import vw_learner
from aliaskit.analysis.compare.user_models import Task
from aliaskit.hashing.options import HashOptions
from aliaskit.hashing.vw_labels import as_the_job_learns
from aliaskit.io.frames import Table

vowpalwabbit = pytest.importorskip("vowpalwabbit")

N_TRAINED, N_ROWS = 800, 1000


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def examples(kind):
    """Labels, weights and lines, with repeated tokens and values."""
    rng = np.random.default_rng(0)
    user, ad = rng.integers(40, size=N_ROWS), rng.integers(9, size=N_ROWS)
    score = rng.normal(size=40)[user] + rng.normal(size=9)[ad]
    noisy = score + rng.logistic(scale=0.3, size=N_ROWS)
    labels = {
        "signs": np.sign(noisy),
        "counts": rng.poisson(np.exp(score / 3)),
        "classes": np.digitize(noisy, [-1, 1]) + 1,
    }
    y, weights = labels[kind].astype(int), rng.integers(1, 3, N_ROWS)
    initial = rng.choice(["", "0.25"], N_ROWS) if kind == "counts" else [""] * N_ROWS
    lines = [
        f"{y[at]} {weights[at]} {initial[at]} |user u{user[at]} |ad a{ad[at]} a{at % 3} price:{1 + at % 4 / 2}\n"
        for at in range(N_ROWS)
    ]
    return y, weights, lines


def task_of(options, lines):
    Path("all.vw").write_text("".join(lines))
    encoding = Encoding.of_options(HashOptions.of(ak.HashEncoder.from_vw(options)), ["user", "ad"])
    rows, family, weights, offset = as_the_job_learns(options, ak.read_vw("all.vw"), "label", None, None, None, None)
    roles = {"y": "label", "family": family, "weights": weights, "offset": offset}
    table = Table(rows)
    frame = table.with_rows(table.names, "this test").to_pandas(table.names)
    return Task(frame[:N_TRAINED], encoding, roles | {"new_data": frame[N_TRAINED:]})


def by_hand(options, lines, output=""):
    Path("train.vw").write_text("".join(lines[:N_TRAINED]))
    Path("test.vw").write_text("".join(lines[N_TRAINED:]))
    vowpalwabbit.Workspace(arg_list=shlex.split(f"-d train.vw --quiet -f m --predict_only_model {options}")).finish()
    vowpalwabbit.Workspace(f"-d test.vw --quiet -t -i m -p p {output}").finish()
    return np.array(
        [[word.split(":")[-1] for word in line.split()] for line in Path("p").read_text().splitlines()], float
    )


def test_each_trial_has_the_squared_error_of_training_by_hand():
    y, weights, lines = examples("signs")
    task = task_of("-b 6 -q ::", lines)
    model, _ = vw_learner.learner_of_job(task)
    wider = task_of("-b 8 -q ::", lines).encoding
    trials = [("none", "--ignore ua"), ("one-hot", "-b 22 -q ::"), (task.encoding, "-b 6 -q ::"), (wider, "-b 8 -q ::")]
    for trial, options in trials:
        errors = (y[N_TRAINED:] - by_hand(options, lines)[:, 0]) ** 2
        assert model.losses(task, trial).deviance.sum() == pytest.approx(errors @ weights[N_TRAINED:], rel=2e-3)


@pytest.mark.parametrize(
    "options",
    ["-b 5 --ftrl --l1 0.5 --noconstant", "-b 6 -q ua --hash_seed 3 -l0.2 --l2 1e-4 --passes 3 -c -k --holdout_off"],
)
def test_the_jobs_learning_options_are_used(options):
    y, weights, lines = examples("signs")
    options += " --loss_function logistic --link logistic --classweight 1:3"
    task = task_of(options, lines)
    chance = by_hand(options, lines)[:, 0]
    y, weights = y[N_TRAINED:], (weights * np.where(y == 1, 3, 1))[N_TRAINED:]
    expected = -np.average(np.log(np.where(y == 1, chance, 1 - chance)), weights=weights)
    found = vw_learner.learner_of_job(task)[0].losses(task, task.encoding)
    assert found.scores["log_loss"] == pytest.approx(expected, rel=2e-3)


def test_counts_with_initial_predictions():
    y, weights, lines = examples("counts")
    task = task_of(options := "-b 5 --loss_function poisson --link poisson", lines)
    expected = np.average((y[N_TRAINED:] - by_hand(options, lines)[:, 0]) ** 2, weights=weights[N_TRAINED:]) ** 0.5
    found = vw_learner.learner_of_job(task)[0].losses(task, task.encoding)
    assert found.scores["rmse"] == pytest.approx(expected, rel=2e-3)


def test_classes():
    y, weights, lines = examples("classes")
    task = task_of(options := "-b 7 --oaa 3 --loss_function logistic", lines)
    chance = by_hand(options, lines, "--probabilities")[np.arange(N_ROWS - N_TRAINED), y[N_TRAINED:] - 1]
    found = vw_learner.learner_of_job(task)[0].losses(task, task.encoding)
    assert found.scores["log_loss"] == pytest.approx(-np.average(np.log(chance), weights=weights[N_TRAINED:]), rel=2e-3)


def test_only_options_of_learning_reach_the_tool(monkeypatch):
    """The tool is replaced, so that a fault here could start no server."""
    commands = []

    def refuse(command, **_):
        commands.append(command)
        return subprocess.CompletedProcess(command, 1, "", "RuntimeError: no such luck.")

    monkeypatch.setattr(subprocess, "run", refuse)
    served = "--daemon --port 1 --pid_file mine --span_server mine -f mine -p mine --cache_file mine -d mine"
    task = task_of(f"--sgd mine --l2 0.1 mine --passes=--daemon {served}", examples("signs")[2])
    with pytest.raises(ak.InputError, match="could not train with the job's options: no such luck"):
        vw_learner.learner_of_job(task)[0].losses(task, "none")
    [(command, scoring)] = [json.loads(command[-1]) for command in commands]
    assert command[command.index("-b") + 2 :] == ["--sgd", "--l2=0.1", "--passes=--daemon", "--cache_file=cache"]
    assert "mine" not in " ".join(command + scoring)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--loss_function hinge", "hinge loss"),
        ("--oaa 3", "logistic"),
        ("--loss_function logistic", "does not suit"),
        ("--feature_mask m", "--feature_mask"),
    ],
)
def test_jobs_that_are_left_to_the_ridge(options, reason):
    model, note = vw_learner.learner_of_job(task_of(options, examples("classes")[2]))
    assert model is None
    assert reason in note


def test_the_headline_is_the_tools_and_names_it(monkeypatch):
    y, weights, lines = examples("signs")
    none, one_hot, hashed = (
        weights[N_TRAINED:] @ (y[N_TRAINED:] - by_hand(options, lines)[:, 0]) ** 2
        for options in ("--ignore ua", "-b 20", "-b 4")
    )
    arguments = {"encoder": ak.HashEncoder.from_vw("-b 4"), "y": "label", "new_data": ak.read_vw("test.vw")}
    found = ak.audit(ak.read_vw("train.vw"), **arguments)
    assert found.summary["gain_lost"] == pytest.approx((hashed - one_hot) / (none - one_hot), abs=0.002)
    assert "with Vowpal Wabbit" in " ".join(found.verdict)
    monkeypatch.setattr(vw_learner, "find_spec", lambda _: None)
    verdict = " ".join(ak.audit(ak.read_vw("train.vw"), **arguments).verdict)
    assert "with a ridge model" in verdict
    assert "aliaskit[vw]" in verdict
