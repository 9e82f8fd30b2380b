"""The model card of a checkpoint: what it is, how to load it, and what it measured."""

import json
from collections.abc import Sequence
from itertools import islice

from agents.local.options import FITTED_FOLDER
from agents.prompts.samples import sample_turns
from games import GameInfo
from selfplay.learning.options import PRESET_KEY
from selfplay.learning.policy import Policy
from selfplay.parts import Metrics

_LOADING = """\
```python
from transformers import AutoModelForCausalLM, AutoTokenizer

folder = "."  # The folder that this card is in.
tokenizer = AutoTokenizer.from_pretrained(folder)
model = AutoModelForCausalLM.from_pretrained(folder)
messages = {messages}
inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
written = model.generate(**inputs, max_new_tokens={tokens}, do_sample=True, top_k=0)
print(tokenizer.decode(written[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
```"""
_FITTED = (
    "It is fitted to its exact prompts and to float32, and is no language model for anything else. "
    f"So the usual loaders do not take this folder. The adapter is in `{FITTED_FOLDER}/`."
)
_RANKS_MOVES = (
    "It has learned only to rank legal moves, so what it writes freely may be none. Each move is "
    "one token: take the softmax of their logits after the prompt."
)
_BY_ROLE = "Each role has its own adapter, in the folders `role-N/`: {roles}."


def model_card(
    policy: Policy, games: Sequence[GameInfo], teachers: Sequence[str], step: int, figures: Metrics
) -> str:
    """`figures` are the checkpoint's evaluation."""
    base, settings = policy.source.base, policy.settings
    if policy.is_fitted:
        usage = _FITTED
    elif settings.roles:
        usage = _BY_ROLE.format(roles=", ".join(settings.roles))
    else:
        turns = (
            t for t in sample_turns(games[0]) if len(t.legal_moves) > 1 or not settings.chooses
        )
        prompter = settings.prompter(choosing=settings.chooses, has_tools=False)
        example = [prompter.conversation(turn).messages for turn in islice(turns, 1)] or [[]]
        usage = _LOADING.format(messages=repr(example[0]), tokens=settings.max_tokens)
    taught = f", and taught by {', '.join(teachers)}" if teachers else " by self-play alone"
    preset = getattr(policy.model.network.config, PRESET_KEY, None)
    start = f"A {preset} Llama from random weights" if preset else f"`{base}`"
    unseen = "legal probability" in figures
    return "\n".join([
        "---",
        *([] if preset else [f"base_model: {json.dumps(base)}"]),
        f"library_name: {'peft' if policy.adapted else 'transformers'}",
        "pipeline_tag: text-generation",
        "---",
        "",
        f"# A player of {', '.join(game.spec for game in games)}",
        "",
        f"{start}, trained with Selfplay Arena for {step} steps in {settings.mode} mode{taught}. "
        "It plays there as `hf:FOLDER`.",
        "",
        usage,
        *(["", _RANKS_MOVES] if preset and settings.chooses else []),
        "",
        f"| Measured under {'wordings that it never saw' if unseen else 'its own prompt'} | |",
        "| --- | --- |",
        *(f"| {name.replace('/', ', ')} | {value:.3f} |" for name, value in figures.items()),
        "",
    ])  # fmt: skip
