"""SkillOS: the curator of a frozen player's experience."""

import numpy as np
import pytest

import arena
import selfplay
from agents.local.settings import LocalModel
from agents.prompts.experience import Entry
from agents.registry import parse_spec
from games import InputError
from selfplay.curation import Curator
from tests.support import Bot, cli


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    arena.tournament("kuhn_poker", ["random", "again=random"], folder, deals=100, seed=5)
    return folder


def test_the_worked_example():
    """Keeping only the first entry earned 1, and keeping only the second 0. They look alike."""
    curator = Curator([Entry(game="g", text=text, seeds=(0,)) for text in "ab"])
    curator.learn(np.array([[True, False], [False, True]]), [1.0, 0.0])
    assert curator.logits.tolist() == pytest.approx([1, -1])


def copying(decision):
    """Plays as the entry that it is shown did, if it can."""
    return next((m for m in decision.legal_moves if f"to play {m}." in decision.text), None) or (
        decision.rng.choice(decision.legal_moves)
    )


def test_it_drops_what_misleads_a_player_that_copies(past, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(LocalModel, "build", lambda _: Bot(copying))
    player = f"hf:{tiny_model},experience_count=1,experience="
    found = selfplay.curate(
        "kuhn_poker", f"{player}{past}", tmp_path / "kept.json", steps=10, deals=30
    )
    assert found["kept"] < found["entries"] == 24
    kept = parse_spec(f"{player}{tmp_path}/kept.json").settings.experience.entries
    with_the_king = {entry.played for entry in kept if "King" in entry.text}
    assert any("call" in played for played in with_the_king)
    assert not any("fold" in played for played in with_the_king)


def test_the_command_writes_a_file_that_a_real_model_is_shown(past, tiny_model, tmp_path):
    job = [
        "--game",
        "kuhn_poker",
        "--agent",
        f"hf:{tiny_model},experience={past},experience_count=1",
    ]
    job = ["curate", *job, "--steps", 1, "--deals", 1, "--out", file := tmp_path / "kept.json"]
    assert " of 24 entries" in cli(*job, command="selfplay").stdout
    match = arena.play("kuhn_poker", [f"hf:{tiny_model},experience={file}", "random"])
    assert "A player saw" in match.turns[0].prompt
    assert "must be a new" in cli(*job, command="selfplay").stderr


@pytest.mark.parametrize("text", ["", "[]", '{"entries": [], "run_seed": 0}'])
def test_another_file_is_refused(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(InputError, match="not what `selfplay curate` writes"):
        parse_spec(f"openai:m,experience={tmp_path}/other.json")


def test_a_mistake_in_the_file_is_placed_whatever_the_case_of_its_name(tmp_path):
    (tmp_path / "KEPT.JSON").write_text('{"entries": [{}], "run_seed": 0}')
    with pytest.raises(InputError, match=r"entries\.0\.\w+: Field required"):
        parse_spec(f"openai:m,experience={tmp_path}/KEPT.JSON")
