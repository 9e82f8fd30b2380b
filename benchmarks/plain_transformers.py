"""The baseline: padded batches, `generate` with its cache, and a training sample a turn."""

from collections.abc import Sequence

import peft
import torch
import transformers

BATCH, TRAINING_BATCH = 32, 8

transformers.logging.disable_progress_bar()


class Plain:
    def __init__(self, name: str, adapted: bool = True) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        if adapted:
            lora = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
            self.model = peft.get_peft_model(self.model, lora)
            trained = [weight for weight in self.model.parameters() if weight.requires_grad]
            self.optimiser = torch.optim.AdamW(trained, lr=1e-5, fused=True)

    def spell(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False).input_ids

    def generate(self, prompts: Sequence[str], new_tokens: int, **options: object) -> torch.Tensor:
        inputs = self.tokenizer(
            prompts, padding=True, add_special_tokens=False, return_tensors="pt"
        )
        sampling = {"do_sample": True, "top_k": 0, "max_new_tokens": new_tokens}
        return self.model.generate(**inputs, **sampling, **options)[:, inputs.input_ids.shape[1] :]

    def choose(self, prompts: Sequence[str], legal: Sequence[Sequence[str]]) -> torch.Tensor:
        """Constrained decoding, for no more tokens than tell the moves apart."""
        moves = [[self.spell(move) for move in own] for own in legal]
        first_tells = all(len({move[0] for move in own}) == len(own) for own in moves)
        length = 1 if first_tells else max(len(move) for own in moves for move in own)
        width = max(len(self.spell(prompt)) for prompt in prompts)

        def allowed(row: int, ids: torch.Tensor) -> list[int]:
            done = ids[width:].tolist()
            going = [move[len(done) :] for move in moves[row] if move[: len(done)] == done]
            return [rest[0] for rest in going if rest] or [self.tokenizer.eos_token_id]

        return self.generate(prompts, length, prefix_allowed_tokens_fn=allowed)

    def learn(self, prompts: Sequence[str], replies: Sequence[Sequence[int]]) -> None:
        """One policy-gradient update, with logits for the last positions only."""
        rows = sorted(zip(map(self.spell, prompts), replies, strict=True), key=lambda r: len(r[0]))
        for start in range(0, len(rows), TRAINING_BATCH):
            batch = rows[start : start + TRAINING_BATCH]
            joined = {"input_ids": [[*prompt, *reply] for prompt, reply in batch]}
            ids, mask = self.tokenizer.pad(joined, return_tensors="pt").values()
            lengths = torch.tensor([[len(reply)] for _, reply in batch])
            longest = int(lengths.max())
            logits = self.model(
                input_ids=ids[:, :-1],
                attention_mask=mask[:, :-1],
                logits_to_keep=longest,
                use_cache=False,
            ).logits
            log_p = logits.log_softmax(-1).gather(2, ids[:, -longest:, None])[..., 0]
            (-log_p * (torch.arange(longest, 0, -1) <= lengths)).sum().div(len(rows)).backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
