"""Self-play in Kuhn poker with TRL's own trainer.

python examples/trl_kuhn.py runs/trl
arena exploitability kuhn_poker "$(cat runs/trl/agent.txt)" --samples 200
"""

import random
import sys
from pathlib import Path

import datasets
import peft
import torch
import trl

import selfplay
from selfplay.bridges.trl import Rollouts

PROMPT = {"prompt": Path(__file__).with_name("one_word.jinja").resolve(), "system": "Poker."}
SHARED = {
    "per_device_train_batch_size": 8, "use_cpu": not torch.cuda.is_available(), "bf16": False,
    "gradient_checkpointing": False, "report_to": "none", "save_strategy": "no",
}  # fmt: skip


def warm_start(model: str, out: str, steps: int) -> peft.PeftModel:
    """A small model seldom finds a legal reply. Random moves teach it that, and nothing else."""
    rng = random.Random(0)

    def at_random(chats: list) -> list[str]:
        return [rng.choice(chat[-1]["content"][:-1].split()[-3::2]) for chat in chats]

    rows = [
        {"prompt": each.messages, "completion": [{"role": "assistant", "content": each.reply.text}]}
        for each in selfplay.collect("kuhn_poker", at_random, range(64), history="chat", **PROMPT)
    ]
    config = trl.SFTConfig(
        out, max_steps=steps, learning_rate=1e-3, model_init_kwargs={"dtype": "float32"}, **SHARED
    )
    lora = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM")
    trainer = trl.SFTTrainer(
        model, config, None, datasets.Dataset.from_list(rows), peft_config=lora
    )
    trainer.train()
    trainer.save_model(f"{out}/start")
    return trainer.model


def main(out: str, steps: str = "30", model: str = "HuggingFaceTB/SmolLM2-135M-Instruct") -> None:
    game = Rollouts("kuhn_poker", out=f"{out}/matches", retries=0, **PROMPT)
    config = trl.GRPOConfig(
        out, max_steps=int(steps), num_generations=4, gradient_accumulation_steps=4,
        max_completion_length=3, learning_rate=4e-4, scale_rewards="none", **SHARED,
    )  # fmt: skip
    start = warm_start(model, out, min(14, int(steps)))
    trainer = trl.GRPOTrainer(start, game.reward, config, game.dataset(1000), rollout_func=game)
    trainer.train()
    trainer.save_model(f"{out}/model")
    options = "".join(f",{key}={value}" for key, value in PROMPT.items())
    Path(out, "agent.txt").write_text(
        f"hf:{out}/model,mode=reply,history=chat,max_tokens=3{options}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
