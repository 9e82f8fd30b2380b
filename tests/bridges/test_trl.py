import runpy
from itertools import groupby

import pytest

import arena
from selfplay.bridges.trl import Rollouts
from tests.support import ROOT, export

trl = pytest.importorskip("trl")
pytestmark = pytest.mark.filterwarnings("ignore:You are using `rollout_func`")


@pytest.mark.parametrize("opponent", [None, "random"])
def test_a_row_has_exactly_the_tokens_that_were_sampled(opponent, tiny_model, tmp_path):
    game = Rollouts("kuhn_poker", opponent, tmp_path / "run", retries=2)
    config = trl.GRPOConfig(
        tmp_path, num_generations=2, max_completion_length=3, use_cpu=True, bf16=False,
        report_to="none",
    )  # fmt: skip
    trainer = trl.GRPOTrainer(tiny_model, game.reward, config, game.dataset(2), rollout_func=game)
    seen, sample = {}, trainer._generate_single_turn

    def noted(prompts, *more):
        found = sample(prompts, *more)
        for prompt, tokens in zip(prompts, found[0], strict=True):
            seen.setdefault(tuple(prompt), []).append(tokens)
        return found

    trainer._generate_single_turn = noted
    rows = game(["deal 1 seat 0"] * 2 + ["deal 1 seat 1"] * 2, trainer)
    # The first seat to be asked forfeits, so in self-play the second has nothing to learn from.
    assert rows["payoff"] == [-2, -2, *[-2 if opponent else None] * 2]
    for prompt, completion, mask in list(zip(*list(rows.values())[:3], strict=True))[:2]:
        before, replies = list(prompt), 0
        for is_sampled, stretch in groupby(zip(completion, mask, strict=True), lambda t: t[1]):
            tokens = [token for token, _ in stretch]
            assert not is_sampled or tokens in seen[tuple(before)]
            before, replies = before + tokens, replies + is_sampled
        assert replies == 3
    assert len({match["seed"] for match in export(tmp_path / "run")}) == 1


def test_the_example_trains_a_model_that_plays(tiny_model, tmp_path):
    runpy.run_path(ROOT / "examples/trl_kuhn.py")["main"](tmp_path, "1", tiny_model)
    assert arena.leaderboard(tmp_path / "matches")["games"]["kuhn_poker"][0]["matches"] == 32
    assert arena.play(
        "kuhn_poker", [(tmp_path / "agent.txt").read_text().strip(), "random"]
    ).returns
