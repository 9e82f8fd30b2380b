"""A game for TRL's `GRPOTrainer`. A group is one deal and one seat."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agents import Decision, Reply, Usage
from agents.prompts.messages import Message
from arena.guests.chat import Chat, ChatAgent
from arena.jobs.entrants import Entrant
from games import InputError
from selfplay.bridges.collecting import Table

_MARK = "REPLY-4f1c9a"


class Rollouts:
    """The trainer's `rollout_func`. It also has the `dataset` and the `reward` that go with it.

    The model plays itself, or `opponent`. `out` and `options` are those of `selfplay.collect`.
    """

    def __init__(
        self,
        game: str,
        opponent: Entrant | None = None,
        out: str | Path | None = None,
        **options: Any,
    ) -> None:
        if options.keys() & {"history", "history_tokens"}:
            raise InputError("TRL learns from one sequence for a seat, so its history is a chat")
        self._table = Table(game, opponent, out, options | {"history": "chat"})

    def dataset(self, deals: int) -> Any:
        """A row for each deal and seat. Its prompt only names them."""
        import datasets

        seats = range(self._table.game.players)
        names = [f"deal {deal} seat {seat}" for deal in range(deals) for seat in seats]
        return datasets.Dataset.from_dict({"prompt": names})

    @staticmethod
    def reward(payoff: list[float | None], **_: Any) -> list[float | None]:
        """The seat's return; None if the match is void, or the seat never had a turn."""
        return payoff

    def __call__(self, prompts: list[str], trainer: Any) -> dict[str, Any]:
        if trainer.accelerator.num_processes > 1:
            raise InputError("matches differ in length, so they need a trainer of one process")
        places = [(int(words[1]), int(words[3])) for words in map(str.split, prompts)]
        model = _Model(trainer, self._table.chat)
        matches = self._table.play(model, places, trainer.state.global_step)
        end, rows, payoffs = trainer.eos_token_ids[0], [], []
        for match, (_, seat) in zip(matches, places, strict=True):
            own = model.sequences.get((match.id, seat))
            rows.append(own or _Sequence([end], [end], [0], [0.0]))
            payoffs.append(match.returns[seat] if own and match.returns else None)
        return {
            "prompt_ids": [row.prompt for row in rows],
            "completion_ids": [row.completion for row in rows],
            "env_mask": [row.sampled for row in rows],
            "logprobs": [row.log_probabilities for row in rows] if trainer.use_vllm else None,
            "payoff": payoffs,
        }


@dataclass
class _Sequence:
    """The tokens of one seat in one match. Each reply is sampled after exactly those before it."""

    prompt: list[int]
    completion: list[int] = field(default_factory=list)
    sampled: list[int] = field(default_factory=list)
    log_probabilities: list[float] = field(default_factory=list)

    def add(self, tokens: list[int], sampled: bool, scores: list[float] | None = None) -> None:
        self.completion += tokens
        self.sampled += [int(sampled)] * len(tokens)
        self.log_probabilities += scores or [0.0] * len(tokens)


class _Model(ChatAgent):
    """The trainer's own sampler, be that transformers or vLLM."""

    def __init__(self, trainer: Any, chat: Chat) -> None:
        self.chat, self._trainer, self._tokenizer = chat, trainer, trainer.processing_class
        self.sequences: dict[tuple[str, int], _Sequence] = {}

    def write(self, chats: list[list[Message]], decisions: Sequence[Decision]) -> list[Reply]:
        asked = [self._extended(*pair) for pair in zip(chats, decisions, strict=True)]
        prompts = [own.prompt + own.completion for own in asked]
        written, scores, _ = self._trainer._generate_single_turn(prompts, None, 1)
        replies = []
        for at, (own, prompt, tokens) in enumerate(zip(asked, prompts, written, strict=True)):
            own.add(tokens, True, scores and scores[at])
            replies.append(
                Reply(
                    text=self._tokenizer.decode(tokens, skip_special_tokens=True),
                    prompt=self._tokenizer.decode(prompt),
                    tokens=tuple(tokens),
                    cut_off=tokens[-1] not in self._trainer.eos_token_ids,
                    usage=Usage(len(prompt), len(tokens)),
                )
            )
        return replies

    def _extended(self, chat: list[Message], decision: Decision) -> _Sequence:
        """The seat's sequence, with what the chat has after the model's last reply."""
        if (key := (decision.match_id, decision.seat)) not in self.sequences:
            self.sequences[key] = _Sequence(self._tokens(self._text(chat)))
            return self.sequences[key]
        own = self.sequences[key]
        last = max(at for at, message in enumerate(chat) if message["role"] == "assistant")
        marked = [*chat[:last], {"role": "assistant", "content": _MARK}, *chat[last + 1 :]]
        tokens = self._tokens(self._text(marked).partition(_MARK)[2])
        has_end = tokens[0] == own.completion[-1] and tokens[0] in self._trainer.eos_token_ids
        own.add(tokens[has_end:], False)
        return own

    def _text(self, chat: list[Message]) -> str:
        own = self._trainer.chat_template_kwargs
        return self._tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, **own
        )

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)
