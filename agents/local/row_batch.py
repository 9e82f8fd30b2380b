"""Generation in rows that keep their place, for models whose tokens see all earlier ones.

No cache is copied to add a token, and a prompt joins in the same pass as the others' next tokens.
A new prompt takes the longest beginning that it shares with any other text: one under way, one
that joins with it, or one that ended lately, such as its own match's last turn.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from agents.local.attention import run_pass
from agents.local.packing import Continuation, Tokens, shared_length
from agents.local.row_attention import Reading, RowPass, Rows, Saved
from agents.local.saved_texts import SavedTexts
from agents.local.scoring import Scorer

_checked: WeakKeyDictionary[Scorer, str | None] = WeakKeyDictionary()


class RowBatch:
    """The texts under way, one in each row, and up to `most_saved` that have ended."""

    can_join = True

    def __init__(self, scorer: Scorer, most_saved: int = 0, megabytes: int = 1) -> None:
        self._scorer, self._most_saved = scorer, most_saved
        self._saved = SavedTexts(megabytes)
        self._rows = Rows()
        self._texts: list[Tokens] = []
        """What each row holds."""
        # In inference mode, autocast would cast all weights again for each token.
        is_cast = torch.is_autocast_enabled(scorer.network.device.type)
        self._without_gradients = torch.no_grad if is_cast else torch.inference_mode

    def next_logits(self, texts: Sequence[Continuation]) -> Tensor:
        with self._without_gradients():
            return self._next_logits(texts)

    def _next_logits(self, texts: Sequence[Continuation]) -> Tensor:
        wanted = [text.prompt + text.written for text in texts]
        self._rows.reserve(len(wanted), max(map(len, wanted)))
        old_rows = {text: row for row, text in enumerate(self._texts)}
        parents = {text: old_rows[text[:-1]] for text in wanted if text[:-1] in old_rows}
        joining = sorted(set(wanted) - parents.keys())
        self._save_ended_rows(sorted(set(old_rows.values()) - set(parents.values())), joining)
        self._arrange(parents)
        readings = [self._plan_reading(text) for text in joining]
        self._saved.keep_latest(self._most_saved)
        states: list[Tensor] = []
        for part in _passes(readings, self._scorer.pack_tokens):
            states.append(self._forward(0 if states else len(parents), part))
        rows = {text: row for row, text in enumerate(self._texts)}
        in_order = torch.cat(states)[[rows[text] for text in wanted]]
        return self._scorer.network.get_output_embeddings()(in_order)

    def release(self) -> None:
        self._save_ended_rows(range(len(self._texts)), joining=())
        self._saved.keep_latest(self._most_saved)
        self._rows, self._texts = Rows(), []

    def forget(self) -> None:
        self._saved.keep_latest(0)
        self._rows, self._texts = Rows(), []

    def _save_ended_rows(self, ended: Sequence[int], joining: Sequence[Tokens]) -> None:
        """All of them if later turns will come back to them, or else those that help at once."""
        texts = self._texts
        if ended and not self._most_saved:
            ended = sorted(
                {max(ended, key=lambda r: shared_length([texts[r], t])) for t in joining}
            )
        for row in ended:
            self._saved.add(texts[row], self._rows.save(row, len(texts[row])))

    def _arrange(self, parents: dict[Tokens, int]) -> None:
        """Give the first rows to the texts that add a token to a row, moving as few as can be."""
        placed = {row: text for text, row in parents.items() if row < len(parents)}
        free = iter([row for row in range(len(parents)) if row not in placed])
        for text, parent in parents.items():
            if placed.get(parent) != text:
                row = next(free)
                placed[row] = text
                self._rows.copy(parent, row, len(text) - 1)
        self._texts = [placed[row] for row in range(len(parents))]

    def _plan_reading(self, text: Tokens) -> Reading:
        """Give a new text the next row, and find the text that has most of its beginning."""
        others: list[tuple[Tokens, int | Saved]] = [*self._saved.texts.items()]
        others += [(other, row) for row, other in enumerate(self._texts)]
        beginning = text[:-1]  # The last token is always computed, for its logits.
        matches = ((shared_length([beginning, other]), source) for other, source in others)
        known, source = max(matches, key=lambda match: match[0], default=(0, 0))
        self._texts.append(text)
        return Reading(len(self._texts) - 1, known, len(text), source)

    def _forward(self, growing: int, readings: Sequence[Reading]) -> Tensor:
        """The last state of each of the first `growing` rows, and then of each reading."""
        texts, device = self._texts[:growing], self._scorer.network.device
        fresh = [text[-1:] for text in texts]
        fresh += [self._texts[reading.row][reading.known :] for reading in readings]
        lengths, shared = list(map(len, texts)), shared_length([text[:-1] for text in texts])
        attention = RowPass(self._rows, lengths, shared, readings, device)
        tokens = [token for own in fresh for token in own]
        states = run_pass(self._scorer.decoder, tokens, attention)
        return states[[end - 1 for end in accumulate(map(len, fresh))]]


def _passes(readings: Sequence[Reading], budget: int) -> Iterator[list[Reading]]:
    """The readings in parts of about `budget` new tokens. There is always at least one part."""
    part: list[Reading] = []
    for reading in readings:
        if sum(each.length - each.known for each in part) >= budget:
            yield part
            part = []
        part.append(reading)
    yield part


def why_no_rows(scorer: Scorer) -> str | None:
    """Why this engine cannot write a model's replies; None if it can."""
    if not scorer.attends_freely:
        return scorer.why_unpacked or "its attention changes past a certain length"
    if scorer not in _checked:
        _checked[scorer] = scorer.why_unlike_plain(lambda: _both_ways(scorer))
    return _checked[scorer]


@torch.no_grad()
def _both_ways(scorer: Scorer) -> tuple[Tensor, Tensor]:
    """The logits after two short texts, by rows and by a plain forward pass."""
    batch, prompts = RowBatch(scorer), [(5, 6, 7, 8, 9), (5, 6, 20)]
    batch.next_logits([Continuation(prompt, ()) for prompt in prompts])
    logits = batch.next_logits([Continuation(prompt, (21,)) for prompt in prompts])
    ids = [torch.tensor([[*prompt, 21]], device=logits.device) for prompt in prompts]
    plain = [scorer.network(input_ids=row, use_cache=False).logits[0, -1] for row in ids]
    return logits, torch.stack(plain)
