"""CAMMARL's conformal sets, as `experience=partners:RUN`."""

from statistics import fmean

import pytest

import agents
import arena
import selfplay
from agents.prompts.partner_model import Predictor
from agents.registry import parse_spec
from arena.jobs.partner_model import Sample, calibrated, samples_in
from benchmarks.studies.cooperation import HUNT, Partners
from games import InputError
from tests.support import Bot, export, self_play


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    arena.tournament(HUNT, {"a": Partners(), "b": Partners()}, folder, deals=150, seed=7)
    return folder


def test_the_threshold_is_the_conformal_quantile():
    """Of 39 turns, one may be missed: (39 + 1) * 5% is 2, so the second lowest chance sets it."""
    weights = {"now sure": (3.0, 0.0), "now likely": (1.0, 0.0)}
    predictor = Predictor(game="", seeds=(), moves=("a", "b"), weights=weights)
    turns = [("sure", "b"), ("likely", "b"), *[("sure", "a")] * 37]
    found = calibrated(predictor, [Sample(0, 0, [text], move) for text, move in turns])
    assert found.threshold == pytest.approx(0.2689, abs=1e-4)
    assert (found.likely(["sure"]), found.likely(["likely"])) == (["a"], ["a", "b"])
    assert calibrated(predictor, [Sample(0, 0, ["sure"], "a")] * 18).likely(["sure"]) is None


def test_the_move_to_foresee_is_the_first_that_the_seat_has_not_seen():
    for game, pairs in ((f"{HUNT},rounds=2", [1, 3, 0, 2]), ("tic_tac_toe", [1, 3, 5, 2, 4, 6])):
        moves = iter(["stag", "hare", "hare", "stag"] if "stag" in game else [])
        (match,) = self_play(game, Bot(lambda d, moves=moves: next(moves, d.legal_moves[0])))
        assert [s.move for s in samples_in(match)] == [match.turns[at].move for at in pairs]


def test_the_sets_cover_partners_that_it_never_met_and_say_something(past):
    model = parse_spec(f"openai:m,experience=partners:{past}").settings.experience
    asked = [s for match in self_play(HUNT, Partners(1000), deals=200) for s in samples_in(match)]
    sets = [model.predictor(HUNT, sample.seed).likely(sample.texts) for sample in asked]
    assert 0.93 < fmean(s.move in own for s, own in zip(asked, sets, strict=True)) < 0.975
    assert fmean(map(len, sets)) < 1.7
    for match in export(past):
        assert match["seed"] not in model.predictor(HUNT, match["seed"]).seeds


def test_a_trained_model_is_told_the_set_and_keeps_it_without_the_run(past, tmp_path):
    job = {"model": "small", "steps": 1, "turns_per_step": 40, "evaluation_deals": 1}
    selfplay.train("rae", tmp_path, games=HUNT, experience=f"partners:{past}", **job)
    assert all(
        "19 times in 20: " in turn["prompt"]
        for turn in export(tmp_path)[-1]["turns"]
        if turn["prompt"]
    )
    match = arena.play(HUNT, [agents.make(f"hf:{tmp_path}"), "scripted"])
    assert "19 times in 20: " in match.turns[-2].prompt


def test_a_run_with_too_little_is_refused(past, tmp_path):
    arena.tournament("kuhn_poker", ["random", "nash"], tmp_path, deals=5)
    with pytest.raises(InputError, match="200 turns"):
        parse_spec(f"openai:m,experience=partners:{tmp_path}")
    with pytest.raises(InputError, match="experience_count needs"):
        parse_spec(f"openai:m,experience=partners:{past},experience_count=2")
