"""Recomputes a checkpoint's move probabilities with transformers and peft alone.

arena export RUN | python examples/move_probabilities.py CHECKPOINT_FOLDER AGENT_NAME
"""

import json
import sys

import peft
import torch
import transformers

model = peft.AutoPeftModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
tokenizer = transformers.AutoTokenizer.from_pretrained(
    model.active_peft_config.base_model_name_or_path
)


def spell(text: str) -> list[int]:
    return tokenizer(text, add_special_tokens=False).input_ids


@torch.no_grad()
def probability(prompt: str, move: str, legal: list[str]) -> float:
    """At each token, a softmax over the tokens that continue some legal move."""
    spelled = {name: [*spell(name), tokenizer.eos_token_id] for name in legal}
    own, chance = spelled[move], 1.0
    logits = model(torch.tensor([spell(prompt) + own[:-1]])).logits[0, -len(own) :]
    for depth, token in enumerate(own):
        allowed = sorted({t[depth] for t in spelled.values() if t[:depth] == own[:depth]})
        chance *= logits[depth, allowed].softmax(0)[allowed.index(token)].item()
    return chance


recorded = {
    turn["prompt"]: turn["probabilities"]
    for match in map(json.loads, sys.stdin)
    for turn in match["turns"]
    if match["seats"][turn["seat"]] == sys.argv[2] and len(turn["probabilities"]) > 1
}
for prompt, policy in list(recorded.items())[:5]:
    for move, stored in policy.items():
        print(
            f"{move}: recorded {stored:.4f}, recomputed {probability(prompt, move, [*policy]):.4f}"
        )
