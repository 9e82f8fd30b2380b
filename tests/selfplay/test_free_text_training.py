"""Training in reply mode on games that take free text."""

import pytest

import arena
import selfplay
from games import InputError
from tests.support import cli

SPIRALS_GAMES = [f"textarena:{name}-v0" for name in ("TicTacToe", "KuhnPoker", "SimpleNegotiation")]


@pytest.mark.parametrize("played", [SPIRALS_GAMES, ["word_clues"], ["hidden_word"]], ids=str)
def test_a_reply_mode_step_changes_the_weights(tiny_model, tmp_path, played):
    from safetensors.torch import load_file

    sizes = {"steps": 1, "matches_per_step": 8, "evaluation_deals": 1, "max_tokens": 12}
    selfplay.train(
        "spiral", tmp_path, model=tiny_model, games=played, lora_rank=2, dtype="float32",
        learning_rate=1e-3, **sizes,
    )  # fmt: skip
    with arena.open_run(tmp_path) as run:
        turns = {m.game: m.turns[0] for m in run.matches() if set(m.seats) == {"policy"}}
    assert set(turns) == set(played)
    for turn in turns.values():
        assert f"{turn.free_text} between <answer> and </answer>" in turn.prompt
    before, after = (
        load_file(tmp_path / folder / "adapter_model.safetensors")
        for folder in ("checkpoints/step-0", "final")
    )
    assert any(not before[name].equal(after[name]) for name in before if "lora_B" in name)


def test_a_warm_start_teaches_the_prompt_that_play_gives(tiny_model):
    from agents.prompts.messages import reply_messages
    from selfplay.learning.examples import as_segments, examples_in
    from selfplay.learning.options import PolicyOptions
    from selfplay.learning.policy import Policy
    from tests.support import Bot, self_play

    (match,) = self_play("word_clues", bot := Bot())
    policy, asked = Policy(PolicyOptions(model=tiny_model, mode="reply"), ()), bot.decisions[0]
    segment = as_segments(policy, next(examples_in(match, asked.rules)))[0]
    assert segment.prompt == policy.model.prompt(reply_messages(asked))


def test_choose_mode_plays_named_moves_and_is_refused_where_text_is_needed(tiny_model, tmp_path):
    assert arena.play(SPIRALS_GAMES[0], [f"hf:{tiny_model}", "random"]).outcome == "finished"
    result = cli("play", "word_clues", f"hf:{tiny_model}", "random")
    assert (result.exit_code, "use mode=reply" in result.stderr) == (2, True)
    with pytest.raises(InputError, match="use mode=reply"):
        selfplay.train("rae_table", tmp_path / "run", model=tiny_model, games=["word_clues"])
    assert not (tmp_path / "run").exists()
