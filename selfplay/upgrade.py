"""What earlier releases did, so that their runs continue as they began.

Nothing else in the trainer knows of them. A new recipe key needs an entry in `_RELEASED`.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from arena.toml_file import read_toml

_FORMER_RECIPES: dict[str, tuple[str, dict[str, Any]]] = {
    "rae": ("rae_table", {}),
    "magrpo": ("magrpo", {"reward_scale": 1.0}),
    "mars": ("mars", {
        "weight_decay": 0.0, "top_p": 1.0, "top_k": None, "forfeit_returns": None,
        "whiten_advantages": False, "dual_clip": None, "average_over": "turns", "minibatches": 1,
        "warmup_updates": 5,
    }),
    "spiral": ("spiral", {
        "games": ["tic_tac_toe", "kuhn_poker", "negotiation"], "matches_per_step": 24,
        "objective": "reinforce", "reward_scale": 1.0, "updates_per_step": 1, "warmup_updates": 5,
    }),
}  # fmt: skip
"""What a shipped recipe's name has meant before: one of today's, with these keys."""

_RELEASED: dict[str, Any] = {
    "seed": 0, "steps": 50, "checkpoint_every": 10, "keep_checkpoints": None, "publish": "last",
    "average_power": 1, "baselines": ["random"], "evaluation_deals": 200, "held_out": [],
    "stored_matches": 8, "unseen_wordings": 0, "questions": [], "answer_tokens": 512,

    "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "mode": "choose", "system": None,
    "template_args": {}, "temperature": 1.0, "top_p": 1.0, "top_k": None, "max_tokens": 256,
    "prompt": None, "answer": "tag", "history": "none", "history_tokens": None, "experience": None,
    "experience_count": 3, "dtype": "float32", "wordings": 0,

    "lora_rank": 16, "lora_alpha": 32.0, "adapter": "lora", "lora_layers": None, "lora_modules": [],
    "adapter_per_role": False, "whitening": 0.0,

    "opponents": {"self": 1.0}, "pool": "uniform", "matches_per_step": 1024, "group_size": 1,
    "prompts_per_step": None, "turns_per_prompt": 256, "turns_per_step": None, "max_turns": 10000,
    "retry_steps": 0, "max_staleness": 0, "importance_cap": 2.0, "sampler": "fresh", "branches": 1,
    "branch_rounds": 1, "restart_share": 0.25, "stage_steps": 10, "stage_max_turns": [],
    "prefix_run": None, "prefix_decay": 0.6,

    "reward": [], "format_reward": 0.0, "invalid_penalty": 0.0, "forfeit_returns": None,
    "length_penalty": 0.0, "free_tokens": 11, "penalty_tokens": 2037, "belief_reward": 0.0,
    "belief_model": "policy", "feedback_reward": 0.0, "omit_reward": 0.0,

    "estimator": "rae", "baseline_decay": 0.95, "whiten_rewards": False, "gamma": 1.0,
    "gae_lambda": 1.0, "buffer_steps": 4, "node_advantage": "difference", "keep_groups": 1.0,
    "normalise_by_game": False, "whiten_advantages": False, "scale_returns": False,
    "alignment": 0.5, "round_discount": 0.9,
    "reward_scale": 1.0, "surprisal_scaling": 0.0, "turn_stages": 1,

    "objective": "mirror", "entropy_start": 0.0, "entropy_end": 0.0, "entropy_over": "tokens",
    "kl_weight": 0.0, "anchor": "weights", "anchor_weight": 0.0, "anchor_rate": 0.1,
    "legal_weight": 0.0, "visit_power": 1.0, "prior_turns": 0.0, "average_over": "turns",
    "ratio": "token", "clip_below": 0.2, "clip_above": 0.2, "dual_clip": None, "step_size": 0.6,
    "optimism": 1.0, "carry_over": 0.8, "clip_correction": False,

    "preference_beta": 0.1, "preference_reference": None, "weigh_pairs": False, "offline": None,
    "turn_discount": 0.7, "segment_turns": 3, "desirable_weight": 1.0, "undesirable_weight": 1.0,
    "teacher": None, "taught_turns_start": None, "taught_turns_end": None,
    "teacher_share_start": 1.0, "teacher_share_end": 0.0, "divergence": "reverse",
    "teacher_smoothing": 0.001, "insights": None, "self_distil_weight": 0.1, "rescale_share": 0.5,
    "rescale_clip": 0.2,

    "learning_rate": 3e-4, "warmup_updates": 5, "decay": "linear", "beta1": 0.7, "beta2": 0.99,
    "max_grad_norm": 1.0, "weight_decay": 0.0, "updates_per_step": 3, "minibatch_prompts": None,
    "minibatches": 1, "optimiser": "adam", "text_weight": 0.0,
    "centring": 0.0, "sentence_centring": 0.0, "entropy_hold": 0.0,

    "warm_start": None, "warm_start_agent": None, "warm_start_updates": 20, "warm_start_turns": 32,
    "warm_start_rate": None, "warm_start_temperature": 1.0,
}  # fmt: skip
"""Each key's default in the releases so far, or what they did before the key existed."""


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A run's stored settings, with the keys that came after it began."""
    keys = {**_RELEASED, "terms": [], **stored}
    if "terms" in stored:  # The rest is for releases that had no terms.
        return keys
    if keys["model"] in ("small", "medium", "large"):  # It was a folder, and no preset.
        keys["model"] = f"./{keys['model']}"
    if str(keys["objective"]).startswith("py:"):  # It was the whole loss.
        keys |= {"entropy_start": 0.0, "entropy_end": 0.0, "prior_turns": 0.0}
    if keys["estimator"] == "magrpo" and not (
        keys["normalise_by_game"] or keys["whiten_advantages"]
    ):
        keys["reward_scale"] *= 1 - 1 / keys["group_size"]  # A return was in its own baseline.
    return keys


def former_readings(
    name: str | None, written: Mapping[str, Any], shipped: Path
) -> Iterator[dict[str, Any]]:
    """How earlier releases read a recipe: the `shipped` one called `name`, or a user's file."""
    files = [written]
    if name in _FORMER_RECIPES:
        today, changes = _FORMER_RECIPES[name]
        files.insert(0, read_toml(shipped / f"{today}.toml") | changes)
    for file in files:  # A later table overruled an earlier one.
        precedence = list(file.get("when", ()))[::-1]
        yield {**_RELEASED, **file, "extends": False, "precedence": precedence}


def upgraded_checkpoint(state: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's state as it is saved today."""
    if "parts" in state:
        return dict(state)
    # The first release kept one dict for all parts, and had neither references nor whitening.
    memory = state["memory"]
    parts = {
        "rollouts": {"frequent": memory["frequent"]},
        "estimator": memory["estimator"] | memory["values"],
        "objective": memory["objective"],
    }
    return {"parts": parts, "learner": {"references": [], "whitening": {}} | state["learner"]}
