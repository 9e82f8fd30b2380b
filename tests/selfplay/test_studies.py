"""Sweeps and transfer studies, and their statistics over seeds."""

import csv
import json
from random import Random
from statistics import fmean

import pytest
from scipy.stats import ttest_ind

import arena
import selfplay
from agents.local.replying import ReplyingAgent
from arena.reports.status import status
from arena.reports.transfer import answers, task_names
from games import InputError
from ratings.seeds import compare_arms, pooled_interval
from selfplay.evaluation.asking import question_scores
from selfplay.seeds import arm_folders
from selfplay.trainer import Trainer
from tests.support import KUHN, cli, flags

QUICK = ["steps=1", "matches_per_step=8", "evaluation_deals=6", "checkpoint_every=1"]


def test_arms_are_compared_by_welch_and_holm():
    arms = {"a": [1, 2, 3], "b": [2, 4, 5, 9], "c": [11, 12, 14], "lone": [5]}
    found = {(each.arm, each.other): each.p for each in compare_arms(arms)}
    plain = {pair: ttest_ind(*map(arms.get, pair), equal_var=False).pvalue for pair in found}
    times = {("a", "c"): 3, ("b", "c"): 2, ("a", "b"): 1}
    assert found == pytest.approx({pair: n * plain[pair] for pair, n in times.items()})


def test_a_pooled_interval_allows_for_training():
    rng, held, held_without = Random(0), [], []
    for _ in range(150):
        items = [rng.gauss(0, 0.3) for _ in range(20)]
        lucks = [rng.gauss(0, 0.3) for _ in range(3)]
        seeds = [{n: luck + item for n, item in enumerate(items)} for luck in lucks]
        as_one = [{n: fmean(seed[n] for seed in seeds) for n in range(20)}]
        for covered, given in ((held, seeds), (held_without, as_one)):
            low, high = pooled_interval(given, (-9, 9))
            covered.append(low < 0 < high)
    assert fmean(held) >= 0.92 > 0.7 > fmean(held_without)


def test_pass_at_k():
    rows = [{"right": [True, False, False, False]}, {"right": [False, True, False, False]}]
    expected = {"q": {0: 1, 1: 0}, "q pass@1": {0: 0, 1: 1 / 3}, "q pass@3": {0: 0, 1: 1}}
    assert question_scores("q", rows) == expected


def test_a_question_file_is_shown_without_folders_that_say_nothing():
    whole = ["a/test.csv", "b/test.csv", "py:own/game.py:env", "pig"]
    rows = [{"task": task} for task in ["/data/sums.jsonl pass@2", *whole]]
    assert list(task_names(rows).values()) == ["sums.jsonl pass@2", *whole]


def test_the_values_of_a_sweep(tmp_path):
    arms = arm_folders(['games="pig,target=9", ["a","b"]', "x=../up,1e-3"], (), tmp_path)
    assert list(arms.values())[1:3] == [
        ['games="pig,target=9"', "x=1e-3"],
        ['games=["a","b"]', "x=../up"],
    ]
    assert {folder.parent for folder in arms} == {tmp_path}
    for sweep, cause in [("x=1,1", "different"), ("seed=1,2", "--seeds"), ("y=1,2", "also")]:
        with pytest.raises(InputError, match=cause):
            arm_folders([sweep], ["y"], tmp_path)


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    file = tmp_path_factory.mktemp("questions") / "sums.jsonl"
    rows = [{"question": f"{n} and {n}?", "answer": 2 * n} for n in range(5)]
    file.write_text("\n".join(map(json.dumps, rows)))
    return file


@pytest.fixture(scope="module")
def sweep(tiny_model, questions, tmp_path_factory):
    """It is interrupted in its third run."""
    out, began, step = tmp_path_factory.mktemp("sweep"), [], Trainer.step
    keys = [*QUICK, f"model={tiny_model}", f"questions={questions}", "answer_tokens=2"]
    command = ["train", KUHN, "--out", out, "--seeds", "0,1", *flags("set", *keys)]
    command += ["--sweep", "learning_rate=1e-5,0.1"]

    def counted(self, *arguments):
        began.append((self.recipe.seed, self.recipe.learning_rate))
        if len(began) == 3:
            raise KeyboardInterrupt
        return step(self, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "step", counted)
        assert cli(*command, command="selfplay").exit_code == 1
        assert "The arms compared" in cli(*command, command="selfplay").stdout
    assert began == [(0, 1e-5), (0, 0.1), (1, 1e-5), (1, 1e-5), (1, 0.1)]
    return out


def test_a_sweep_is_reported(sweep, questions, tmp_path):
    arena.report(sweep, out=tmp_path)
    rows = {row["metric"]: row for row in csv.DictReader((tmp_path / "arms.csv").open())}
    assert (rows["exploitability"]["seeds"], rows["exploitability"]["other_seeds"]) == ("2", "2")
    assert 0 < float(rows["exploitability"]["p"]) < 1
    with arena.open_run(sweep / "learning_rate=0.1/seed-1") as run:
        assert list(run.metrics()[f"accuracy/{questions}"]) == [0, 1]
        assert [(own.agent, len(own.rows)) for own in answers(run)] == [
            ("step-0", 5),
            ("step-1", 5),
        ]


def test_a_study_pools_seeds_and_continues(sweep, questions, tmp_path, monkeypatch):
    tasks = {"games": ["kuhn_poker"], "questions": [questions], "deals": 8, "answer_tokens": 3}
    tasks |= {"samples": 2, "out": tmp_path / "study"}
    calls, write = [], ReplyingAgent.write

    def counted(*arguments):
        calls.append(None)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return write(*arguments)

    monkeypatch.setattr(ReplyingAgent, "write", counted)
    with pytest.raises(KeyboardInterrupt):
        selfplay.transfer(sweep, **tasks)
    with arena.open_run(tasks["out"]) as run:
        assert not status(run).complete
    found = selfplay.transfer(sweep, **tasks)
    assert len(calls) == 5 * 3 + 1
    assert [(each.group, each.seeds) for each in found[::4]] == [
        ("learning_rate=0.1", 2), ("learning_rate=1e-05", 2),
    ]  # fmt: skip
    seeds = [sweep / f"learning_rate=0.1/seed-{seed}" for seed in (0, 1)]
    apart = [selfplay.transfer(seed, games=["kuhn_poker"], deals=8)[0].trained for seed in seeds]
    assert found[0].trained == pytest.approx(fmean(apart))
    with arena.open_run(tasks["out"]) as run:
        assert status(run).complete
        assert {len(row["replies"]) for own in answers(run) for row in own.rows} == {3}
    arena.report(tasks["out"], out=tmp_path / "report")
    assert (tmp_path / "report/transfer.png").exists()
    with pytest.raises(InputError, match="samples"):
        selfplay.transfer(sweep, **tasks | {"samples": 3})
