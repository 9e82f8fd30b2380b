"""Branching, curricula, critics and belief gain in whole runs of a tiny model."""

import pytest

import arena
import selfplay
from arena.analysis.playback import play_back
from selfplay.learning.reader import PolicyReader
from selfplay.learning.rescoring import Rescorer
from tests.selfplay.test_parts import FITTED, stop_at

QUICK = {"steps": 3, "matches_per_step": 8, "checkpoint_every": 2, "baselines": []}
# Without the survey of random play, which would take most of the time.
QUICK |= {"whitening": 0, "scale_returns": False, "prompts_per_step": None}
QUICK |= {"games": "liars_dice", "stored_matches": 8, "device": "cpu"}
WRITING = {"warm_start_agent": None, "lora_layers": 1, "max_tokens": 3}


def trained(folder):
    with arena.open_run(folder) as run:
        return [match for match in run.matches() if "policy" in match.seats]


@pytest.mark.parametrize(
    "keys",
    [
        {"sampler": "rods+sead", "opponents": ["self", "random"], "estimator": "archer"}
        | {"restart_share": 0.6, "belief_reward": 1, "belief_model": "start"},
        {"estimator": "at2po", "surprisal_scaling": 1, "mode": "reason", **WRITING},
        {"estimator": "sweet_rl", "turn_stages": 2, "mode": "reply", "retry_steps": 2, **WRITING},
    ],
    ids=["choose", "reason", "reply"],
)
def test_methods_compose_and_a_stopped_run_ends_like_an_unbroken_one(tiny_model, tmp_path, keys):
    job = QUICK | keys | {"model": tiny_model}
    with pytest.raises(KeyboardInterrupt):
        selfplay.train("rae_table", tmp_path / "stopped", progress=stop_at(2), **job)
    for name in ("stopped", "unbroken"):
        selfplay.train("rae_table", tmp_path / name, **job)
    start = tmp_path / "stopped/checkpoints/step-0/fitted/adapter_model.safetensors"
    ends = {(tmp_path / name / FITTED).read_bytes() for name in ("stopped", "unbroken")}
    assert len(ends) == 1
    assert start.read_bytes() not in ends
    matches = trained(tmp_path / "stopped")
    if "retry_steps" in keys:
        assert {len(match.turns[0].attempts) for match in matches} == {1, 2}
    else:
        assert any(match.branching for match in matches)
    assert all(map(play_back, matches))


def test_a_stored_match_comes_with_its_branches(tiny_model, tmp_path):
    job = QUICK | {"model": tiny_model, "steps": 1, "stored_matches": 2, "estimator": "branpo"}
    selfplay.train("rae_table", tmp_path, **job)
    matches = {match.id: match for match in trained(tmp_path)}
    branches = [match for match in matches.values() if match.branching]
    assert len(matches) - len(branches) == 2 <= len(branches)
    for branch in branches:
        again = matches[branch.branching.parent].turns[branch.branching.turn]
        assert branch.turns[0].prompt == again.prompt


def test_the_hidden_state_reaches_no_prompt_of_the_policy(tiny_model, tmp_path, monkeypatch):
    told, learned = [], []
    prompt, score = PolicyReader.prompt, Rescorer.score
    monkeypatch.setattr(
        PolicyReader, "prompt", lambda s, text: told.append(text) or prompt(s, text)
    )
    monkeypatch.setattr(
        Rescorer, "score", lambda s, own, *more: learned.extend(own) or score(s, own, *more)
    )
    job = QUICK | {"model": tiny_model, "games": "kuhn_poker", "steps": 2}
    job |= {"matches_per_step": 96, "stored_matches": 96}
    prompts = {}
    for name, keys in (("plain", {}), ("told", {"estimator": "sweet_rl", "belief_reward": 1})):
        selfplay.train("rae_table", tmp_path / name, **job | keys)
        prompts[name] = {
            (t.observation, t.prompt) for m in trained(tmp_path / name) for t in m.turns
        }
    assert len(prompts["plain"]) == 12
    assert prompts["told"] == prompts["plain"]
    assert {segment.prompt for segment in learned} == {own for _, own in prompts["plain"]}
    assert any('In truth: {"cards": ["Queen", "King"]}' in text for text in told)
    assert any("Guess what is hidden from you: cards 2" in text for text in told)
