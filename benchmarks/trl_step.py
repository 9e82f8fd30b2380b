"""A whole training step in reply mode, beside TRL's `GRPOTrainer`. It needs TRL.

Both sample 32 first turns of a game in groups of 4, up to 32 tokens each, and take one update of a
LoRA of rank 16 on all linear layers, in float32. Each side's second step is timed.
"""

import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import selfplay
from benchmarks.metering import Cost, apart, metered, report
from benchmarks.model_speed import first_steps
from selfplay.rollouts.playing import Rollouts
from tests.support import REAL_MODEL

REPLIES, GROUP, TOKENS, MICRO_BATCH = 32, 4, 32, 4


def our_step(game):
    play, turns = Rollouts.play, []

    def noted(*arguments):
        played = play(*arguments)
        turns[:] = [match.turns[0] for match in played.matches]
        return played

    keys = {"games": game, "model": REAL_MODEL, "device": "cpu", "dtype": "float32"}
    keys |= {"mode": "reply", "max_tokens": TOKENS, "max_turns": 1, "baselines": []}
    keys |= {"estimator": "grpo", "group_size": GROUP, "matches_per_step": REPLIES}
    keys |= {"objective": "ppo", "updates_per_step": 1, "learning_rate": 1e-5}
    with (
        TemporaryDirectory() as folder,
        patch.object(Rollouts, "play", noted),
        first_steps(2) as costs,
    ):
        (recipe := Path(folder, "plain.toml")).write_text("extends = false")
        selfplay.train(recipe, f"{folder}/run", **keys)
    return Cost(costs[-1].seconds, costs[-1].tokens, turns)


def trl_step(turns):
    import datasets
    import peft
    import transformers
    import trl

    costs, running = [], ExitStack()

    class Timer(transformers.TrainerCallback):
        def on_step_begin(self, *_, **__):
            costs.append(running.enter_context(metered()))

        def on_step_end(self, *_, **__):
            running.close()

    with TemporaryDirectory() as folder:
        config = trl.GRPOConfig(
            folder, max_steps=2, use_cpu=True, bf16=False, gradient_checkpointing=False,
            per_device_train_batch_size=MICRO_BATCH, num_generations=GROUP,
            gradient_accumulation_steps=REPLIES // MICRO_BATCH, max_completion_length=TOKENS,
            learning_rate=1e-5, report_to="none", save_strategy="no", disable_tqdm=True,
            model_init_kwargs={"dtype": "float32"},
        )  # fmt: skip
        prompts = [turn.prompt for turn in turns[::GROUP]] * 2
        trl.GRPOTrainer(
            REAL_MODEL,
            lambda completions, **_: [len(text) % 2 for text in completions],
            config,
            datasets.Dataset.from_dict({"prompt": prompts}),
            peft_config=peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"),
            callbacks=[Timer()],
        ).train()
    return costs[-1]


if __name__ == "__main__":
    for game in sys.argv[1:] or ("kuhn_poker", "tic_tac_toe,opening=2"):
        ours = apart(our_step, game)
        report(f"a step, {game}", ours, apart(trl_step, ours.turns), ours.turns)
