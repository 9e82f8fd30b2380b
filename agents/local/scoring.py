"""The log-probability of every legal move, with gradients.

The policy is constrained decoding: P(move) is the product, over the branch points on its way, of
a softmax restricted to the tokens that continue a legal move.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agents.local.packing import Choice, Pack, Tokens, branching, packs

_PACK_TOKENS = {"cpu": 768, "cuda": 4096}
_WINDOW_SETTINGS = ("sliding_window", "window_size", "attention_chunk_size")


class Scorer:
    """Runs each pack as one sequence where the model allows it, and as padded rows otherwise."""

    def __init__(self, network: Any, pack_tokens: int | None = None) -> None:
        self.network = network
        self.pack_tokens = pack_tokens or _PACK_TOKENS.get(network.device.type, 768)
        config = network.config.get_text_config()
        windows = (getattr(config, setting, None) for setting in _WINDOW_SETTINGS)
        self._window = min((size for size in windows if size), default=float("inf"))
        self.can_pack = self._packing_matches_plain()

    def score(self, choices: Sequence[Choice]) -> Iterator[dict[Choice, Tensor]]:
        """Distinct choices, a pack at a time: call backward on each to bound the memory."""
        for pack in packs(choices, self.pack_tokens):
            packed = self.can_pack and max(pack.depths) < self._window
            logits = self._packed_logits if packed else self._padded_logits
            yield self._move_log_probabilities(pack, logits)

    def _move_log_probabilities(self, pack: Pack, logits_of: Any) -> dict[Choice, Tensor]:
        branchings = [branching(choice.moves) for choice in pack.choices]
        options = [tokens for each in branchings for tokens in each.options] or [()]
        tokens = self._ragged(options)
        routes, first = [], 0
        for each in branchings:
            routes += [[(first + p) * tokens.shape[1] + o for p, o in way] for way in each.routes]
            first += len(each.stems)
        # The padding index, -1, selects the zero at the end.
        steps = torch.zeros(1, device=tokens.device)
        if pack.points:
            logits = logits_of(pack, tokens.clamp(min=0)).masked_fill(tokens < 0, -torch.inf)
            steps = torch.cat([logits.log_softmax(-1).flatten(), steps])
        moves = steps[self._ragged(routes)].sum(-1)
        sizes = [len(choice.moves) for choice in pack.choices]
        return dict(zip(pack.choices, moves.split(sizes), strict=True))

    def _packed_logits(self, pack: Pack, tokens: Tensor) -> Tensor:
        device, dtype = self.network.device, self.network.dtype
        hidden_from = ~torch.from_numpy(pack.visibility()).to(device)
        mask = torch.zeros_like(hidden_from, dtype=dtype)
        states = self.network.base_model(
            input_ids=torch.tensor([pack.tokens], device=device),
            position_ids=torch.tensor([pack.depths], device=device),
            attention_mask=mask.masked_fill_(hidden_from, torch.finfo(dtype).min)[None, None],
            use_cache=False,
        ).last_hidden_state[0, pack.points]
        needed, column = tokens.unique(return_inverse=True)
        rows = self.network.get_output_embeddings().weight[needed]
        return (states.float() @ rows.float().T).gather(1, column)

    def _padded_logits(self, pack: Pack, tokens: Tensor) -> Tensor:
        paths = [c.prompt + stem for c in pack.choices for stem in branching(c.moves).stems]
        rows = max(1, self.pack_tokens // max(map(len, paths)))
        last = [self._last_logits(paths[at : at + rows]) for at in range(0, len(paths), rows)]
        return torch.cat(last).gather(1, tokens)

    def _last_logits(self, paths: Sequence[Tokens]) -> Tensor:
        ids = self._ragged(paths)
        output = self.network(input_ids=ids.clamp(min=0), attention_mask=ids >= 0, use_cache=False)
        return output.logits[range(len(paths)), [len(path) - 1 for path in paths]].float()

    def _ragged(self, rows: Sequence[Sequence[int]]) -> Tensor:
        tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=-1).to(self.network.device)

    @torch.no_grad()
    def _packing_matches_plain(self) -> bool:
        """Recurrent layers, an output bias or capped logits each break the shortcut."""
        options = tuple(range(10, 42))
        pack = Pack()
        for ending in ((9, 8, 7, 6), (20, 21)):
            pack.add(Choice((5, 6, 7, *ending), tuple((token,) for token in options)))
        tokens = self._ragged([options, options])
        plain = self._padded_logits(pack, tokens)
        try:
            packed = self._packed_logits(pack, tokens)
        except Exception:  # Each architecture rejects a 4D mask in its own way.
            return False
        rounding = 3e-5 if self.network.dtype == torch.float32 else 4e-2
        return bool((packed - plain).abs().max() <= rounding * plain.abs().max())
