"""The model in training: its LoRA adapter, its optimiser and the average that it publishes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import peft
import torch

from agents.local.choosing import ChoosingAgent
from agents.local.model import load_model
from agents.local.packing import Choice
from agents.local.settings import LocalModel
from games import InputError, Stopped
from games.specs import validate
from selfplay.experience import Experience
from selfplay.objectives import Loss
from selfplay.recipe import Recipe

_SMALLEST_AVERAGING_WEIGHT = 0.05


class Learner:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        options = recipe.model_dump(
            include={"model", "system", "device", "dtype"}, exclude_none=True
        )
        self.settings = validate(LocalModel, {**options, "mode": "choose"}, recipe.model)
        if (Path(self.settings.model) / "adapter_config.json").is_file():
            raise InputError(
                f"{recipe.model} is a LoRA adapter; training starts from a whole model"
            )
        model = load_model(self.settings)
        lora = peft.LoraConfig(
            r=recipe.lora_rank,
            lora_alpha=recipe.lora_alpha,
            target_modules="all-linear",
            task_type="CAUSAL_LM",
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            self._adapted = peft.get_peft_model(model.network, lora).eval()
        self.agent = ChoosingAgent(model, self.settings)
        self._weights = [weight for weight in self._adapted.parameters() if weight.requires_grad]
        self._average = [weight.detach().clone() for weight in self._weights]
        self._optimiser = torch.optim.AdamW(
            self._weights, betas=(recipe.beta1, recipe.beta2), weight_decay=0.0, fused=True
        )

    def fit(
        self, batch: Sequence[Experience], losses: Sequence[Loss], step: int
    ) -> dict[str, float]:
        """Take the optimiser updates of `step`, counted from 1. Returns the first one's metrics."""
        by_choice: dict[Choice, list[Loss]] = defaultdict(list)
        for seen, loss in zip(batch, losses, strict=True):
            by_choice[self.agent.choice(seen.prompt, seen.moves)].append(loss)
        count = self.recipe.updates_per_step
        metrics = [self._update(by_choice, (step - 1) * count + done) for done in range(count)]
        self.agent.forget()
        weight = max(_SMALLEST_AVERAGING_WEIGHT, 2 / (step + 1))
        for average, current in zip(self._average, self._weights, strict=True):
            average.lerp_(current.detach(), weight)
        return metrics[0]

    @contextmanager
    def published(self) -> Iterator[ChoosingAgent]:
        """The agent with the weights that checkpoints publish."""
        self._swap_average()
        try:
            yield self.agent
        finally:
            self._swap_average()

    def publish(self, folder: Path) -> None:
        """Write an ordinary PEFT folder, and the prompt settings that go with it."""
        with self.published():
            self._adapted.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # An empty model card.
        self.settings.remember(folder)

    def state(self) -> dict[str, Any]:
        weights = [weight.detach() for weight in self._weights]
        optimiser = self._optimiser.state_dict()
        return {"weights": weights, "average": self._average, "optimiser": optimiser}

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        saved = state["weights"] + state["average"]
        for weight, value in zip(self._weights + self._average, saved, strict=True):
            weight.copy_(value)
        self._optimiser.load_state_dict(state["optimiser"])
        self.agent.forget()

    def _update(self, by_choice: dict[Choice, list[Loss]], updates_done: int) -> dict[str, float]:
        recipe, total = self.recipe, 0.0
        for scores in self.agent.scorer.score(list(by_choice)):
            parts = [loss(log_p) for choice, log_p in scores.items() for loss in by_choice[choice]]
            pack_loss = torch.stack(parts).sum()
            pack_loss.backward()
            total += pack_loss.item()
        norm = torch.nn.utils.clip_grad_norm_(self._weights, recipe.max_grad_norm)
        if not norm.isfinite():
            raise Stopped("the gradient is not finite; try a lower learning_rate")
        warm = min(1.0, (updates_done + 1) / (recipe.warmup_updates + 1))
        left = 1 - updates_done / (recipe.steps * recipe.updates_per_step)
        self._optimiser.param_groups[0]["lr"] = recipe.learning_rate * warm * left
        self._optimiser.step()
        self._optimiser.zero_grad()
        return {"loss": total, "gradient norm": norm.item()}

    def _swap_average(self) -> None:
        if self.recipe.publish == "average":
            for weight, average in zip(self._weights, self._average, strict=True):
                weight.data, average.data = average.data, weight.data
            self.agent.forget()
