"""The log-probability of every legal move, or of a written reply, with gradients.

The policy over moves is constrained decoding: P(move) is the product, over the branch points on
its way, of a softmax restricted to the tokens that continue a legal move.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from agents.local.architecture import (
    attention_window,
    shared_pass_limit,
    text_decoder,
    why_no_custom_attention,
)
from agents.local.attention import CUSTOM_ATTENTION, run_pass
from agents.local.block_attention import BlockPass
from agents.local.cpu_layers import prepack_weights, speed_up_layers
from agents.local.devices import precision
from agents.local.packing import (
    Choice,
    Continuation,
    Item,
    Pack,
    Tokens,
    packs,
    padded_packs,
    tokens_at_once,
)
from agents.local.token_scores import TokenScorer
from games.errors import first_line

_ROUNDING = {"float32": 3e-5, "TF32": 4e-3}
"""How far two ways to the same logits may differ, as a share of the largest. In 16 bits, 4%."""
_PROBE_OPTIONS = tuple(range(10, 42))
_LARGE_LOGIT = 1024.0


class MoveScores(NamedTuple):
    """What a model makes of a choice."""

    log_p: Tensor
    """Of each move, when decoding is held to the legal ones."""
    log_legal: Tensor | None
    """The log-probability of writing some legal move unaided. Only a whole choice has it."""


class Scorer:
    """Scores moves and replies: as one packed sequence if the model allows, else as padded rows."""

    def __init__(self, network: Any, pack_tokens: int | None = None) -> None:
        self.network, self.decoder = network, text_decoder(network)
        speed_up_layers(network)
        self.pack_tokens = tokens_at_once(network.device.type)
        self.pass_limit = shared_pass_limit(network)
        self._window = min(attention_window(network), self.pass_limit)
        self._has_linear_head = self._head_is_linear()
        self.can_pack = True  # So that the probe's prompts form one pack.
        self.why_unpacked = why_no_custom_attention(network) or self._try_custom_attention()
        self.can_pack = not self.why_unpacked
        self.pack_tokens = pack_tokens or self.pack_tokens
        self.attends_freely = self.can_pack and self._window == float("inf")
        self._is_prepared = False

    def prepare_for_replies(self) -> None:
        """Speed sampling up, at a cost in memory that the few tokens of moves do not repay."""
        if not self._is_prepared:
            prepack_weights(self.network)
            self._is_prepared = True

    def score(self, choices: Sequence[Choice]) -> Iterator[dict[Choice, Tensor]]:
        """The log-probabilities of each choice's moves, a pack at a time."""
        for pack in self.score_choices(choices):
            yield {choice: scores.log_p for choice, scores in pack.items()}

    def score_choices(self, choices: Sequence[Choice]) -> Iterator[dict[Choice, MoveScores]]:
        """Distinct choices, a pack at a time: call backward on each to bound the memory."""
        for pack in self._packs(choices):
            logits = self._packed_logits if self._packs_well(pack) else self._padded_logits
            yield self._move_scores(pack, logits)

    def score_replies(
        self, items: Sequence[Continuation], temperature: float, entropy_gradient: bool
    ) -> Iterator[dict[Continuation, tuple[Tensor, Tensor]]]:
        """Each written token's log-probability, and the entropy that it was drawn from.

        A pack at a time. Replies that begin alike share those distributions.
        """
        self.prepare_for_replies()
        head = self.network.get_output_embeddings() if self._has_linear_head else None
        scorer = TokenScorer(head, temperature, entropy_gradient)
        for pack in self._packs(items):
            inputs, rows = self._head_inputs(pack)
            tokens = [token for item in pack.items for token in item.written]
            log_p, entropies = (_by_item(pack, part) for part in scorer.score(inputs, rows, tokens))
            yield {item: (log_p[item], entropies[item]) for item in pack.items}

    @torch.no_grad()
    def reply_states(self, items: Sequence[Continuation]) -> dict[Continuation, Tensor]:
        """The last layer's state before each written token."""
        states: dict[Continuation, Tensor] = {}
        for pack in self._packs(items):
            states |= _by_item(pack, self._states(pack))
        return states

    @property
    def engine(self) -> str:
        """How it scores, in words."""
        return "packed scoring" if self.can_pack else f"padded rows, since {self.why_unpacked}"

    def why_unlike_plain(self, both: Callable[[], tuple[Tensor, Tensor]]) -> str | None:
        """How a fast path fails its self-check. `both` gives its logits and a plain pass's."""
        try:
            logits, plain = both()
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # Each architecture rejects another attention in its own way.
            return f"the fast path raised {type(error).__name__}: {first_line(error)}"
        gap = float((logits - plain).abs().max() / plain.abs().max().clamp(min=1e-30))
        is_rounding = gap <= _ROUNDING.get(precision(self.network), 4e-2)
        return None if is_rounding else f"the fast path is {gap:.1e} off a plain pass"

    def _packs(self, items: Sequence[Item]) -> Iterator[Pack[Item]]:
        for pack in packs(items, self.pack_tokens):
            if self._packs_well(pack):
                yield pack
            else:
                yield from padded_packs(pack.items, self._padded_tokens)

    def _head_inputs(self, pack: Pack[Continuation]) -> tuple[Tensor, list[int]]:
        """Rows of last states, and which of them each written token was drawn from.

        Where the head is not linear, the rows are the network's own logits.
        """
        if self._packs_well(pack):
            rows = {point: row for row, point in enumerate(dict.fromkeys(pack.points))}
            states = self._packed_states(replace(pack, points=list(rows)))
            return states, [rows[point] for point in pack.points]
        if self._has_linear_head:
            return self._states(pack), list(range(len(pack.points)))
        logits = [self._alone(self.network, i).logits[0, -len(i.written) :] for i in pack.items]
        return torch.cat(logits), list(range(len(pack.points)))

    def _states(self, pack: Pack[Continuation]) -> Tensor:
        if self._packs_well(pack):
            return self._packed_states(pack)
        outputs = ((item, self._alone(self.decoder, item)) for item in pack.items)
        return torch.cat([out.last_hidden_state[0, -len(item.written) :] for item, out in outputs])

    def _alone(self, module: Any, item: Continuation) -> Any:
        ids = self._ragged([item.prompt + item.written[:-1]])
        return module(input_ids=ids, use_cache=False, logits_to_keep=len(item.written))

    def _packs_well(self, pack: Pack[Any]) -> bool:
        is_short = max(pack.depths) < self._window and len(pack.tokens) < self.pass_limit
        return self.can_pack and is_short

    @property
    def _padded_tokens(self) -> int:
        """So few that a text past the `pass_limit` has its pass to itself."""
        return int(min(self.pack_tokens, self.pass_limit))

    def _move_scores(self, pack: Pack[Choice], logits_of: Any) -> dict[Choice, MoveScores]:
        branchings = [choice.branching for choice in pack.items]
        options = [tokens for each in branchings for tokens in each.options] or [()]
        tokens = self._ragged(options)
        routes, first, width = [], 0, tokens.shape[1]
        for each in branchings:
            routes += [[(first + p) * width + o for p, o in way] for way in each.routes]
            first += len(each.stems)
        # The padding index, -1, selects the zero at the end.
        held = free = end = torch.zeros(1, device=tokens.device)
        if pack.points:
            logits = logits_of(pack, tokens.clamp(min=0)).masked_fill(tokens < 0, -torch.inf)
            held, free = (torch.cat([x.flatten(), end]) for x in (logits.log_softmax(-1), logits))
        steps, sizes = self._ragged(routes), [len(choice.moves) for choice in pack.items]
        by_choice = (each[steps].sum(-1).split(sizes) for each in (held, free))
        return {
            choice: MoveScores(log_p, unaided.logsumexp(0) if choice.whole else None)
            for choice, log_p, unaided in zip(pack.items, *by_choice, strict=True)
        }

    def _packed_states(self, pack: Pack[Any]) -> Tensor:
        attention = BlockPass(pack, self.network.device)
        return run_pass(self.decoder, pack.tokens, attention)[pack.points]

    def _packed_logits(self, pack: Pack[Choice], tokens: Tensor) -> Tensor:
        """The logits of each point's row of `tokens`; in a whole choice, log-probabilities."""
        states, head = self._packed_states(pack), self.network.get_output_embeddings()
        needed, column = tokens.unique(return_inverse=True)
        logits = (states.float() @ head.weight[needed].float().T).gather(1, column).float()
        if len(whole := _whole_points(pack, tokens).nonzero()[:, 0]):
            totals = head(states[whole]).float().logsumexp(1, keepdim=True)
            logits = logits.index_add(0, whole, -totals.expand(-1, logits.shape[1]))
        return logits

    def _padded_logits(self, pack: Pack[Choice], tokens: Tensor) -> Tensor:
        """As `_packed_logits`."""
        paths = [c.prompt + stem for c in pack.items for stem in c.branching.stems]
        rows, whole = (
            max(1, self._padded_tokens // max(map(len, paths))),
            _whole_points(pack, tokens),
        )
        parts = [slice(start, start + rows) for start in range(0, len(paths), rows)]
        logits_of: Any = self._last_logits
        if len(parts) > 1 and torch.is_grad_enabled():
            # One prompt's rows exceed the budget, so the backward pass recomputes each part.
            logits_of = partial(checkpoint, logits_of, use_reentrant=False)
        return torch.cat([logits_of(paths[part], tokens[part], whole[part]) for part in parts])

    def _last_logits(
        self, paths: Sequence[Tokens], tokens: Tensor, whole: Tensor | bool = False
    ) -> Tensor:
        """For each path, the logits of its row of `tokens` as the next token."""
        ids = self._ragged(paths)
        output = self.network(input_ids=ids.clamp(min=0), attention_mask=ids >= 0, use_cache=False)
        last = output.logits[range(len(paths)), [len(path) - 1 for path in paths]].float()
        return last.gather(1, tokens) - (last.logsumexp(1) * whole)[:, None]

    def _ragged(self, rows: Sequence[Sequence[int]]) -> Tensor:
        lengths = np.array([len(row) for row in rows])
        padded = np.full((len(rows), lengths.max()), -1)
        padded[np.arange(padded.shape[1]) < lengths[:, None]] = [*chain.from_iterable(rows)]
        return torch.from_numpy(padded).to(self.network.device)

    @torch.no_grad()
    def _head_is_linear(self) -> bool:
        """Whether the logits are the last states times the head's weights, with no cap or scale.

        A cap barely changes small logits, and rounding would hide it. So a large one is planted.
        """
        head = self.network.get_output_embeddings()
        if head is None or hasattr(head, "base_layer"):  # An adapter adds to what its weights give.
            return False
        if getattr(head, "bias", None) is not None and head.bias.any():
            return False
        with head.register_forward_hook(lambda _, __, out: torch.full_like(out, _LARGE_LOGIT)):
            logits = self._last_logits([(5, 6)], self._ragged([_PROBE_OPTIONS]))
        return bool((logits == _LARGE_LOGIT).all())

    @torch.no_grad()
    def _check_packing(self) -> str | None:
        """Why a pack does not score as padded rows do, though the config says that it should."""
        if not self._has_linear_head:
            return "its logits are capped, scaled or adapted"
        options = _PROBE_OPTIONS
        prompts = [self._probe_prompt((5, 6, 7, *ending)) for ending in ((9, 8, 7, 6), (20, 21))]
        (pack,) = self._packs([Choice(p, tuple((token,) for token in options)) for p in prompts])
        tokens = self._ragged([options, options])
        return self.why_unlike_plain(
            lambda: (self._packed_logits(pack, tokens), self._padded_logits(pack, tokens))
        )

    def _try_custom_attention(self) -> str | None:
        """Switch the network to our attention, or say why not."""
        config = self.decoder.config
        usual, config._attn_implementation = config._attn_implementation, CUSTOM_ATTENTION
        if reason := self._check_packing():
            config._attn_implementation = usual
        return reason

    def _probe_prompt(self, beginning: Tokens) -> Tokens:
        return beginning


def _whole_points(pack: Pack[Choice], like: Tensor) -> Tensor:
    marks = [choice.whole for choice in pack.items for _ in choice.branching.stems]
    return torch.tensor(marks, device=like.device)


def _by_item(pack: Pack[Continuation], rows: Tensor) -> dict[Continuation, Tensor]:
    sizes = [len(item.written) for item in pack.items]
    return dict(zip(pack.items, rows.split(sizes), strict=True))
