"""Scores moves and continues replies after a prompt that has a picture.

Each family puts a picture into its prompt in its own way, so this leaves that to the model's
processor and its own forward pass. It takes one prompt at a time, and reads the picture once.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from agents.local.packing import Choice, Continuation, Tokens, branching
from agents.local.scoring import Scorer
from games.pictures.png import opened


class _Read(NamedTuple):
    """A text that the network has read: its keys and values, and the next token's logits."""

    tokens: Tokens
    cache: Any
    logits: Tensor


class VisionScorer(Scorer):
    """The scorer, and the batch of one reply, for the prompt that was encoded last."""

    can_join = False
    engine = "one prompt at a time, as pictures need"
    pass_limit = float("inf")

    def __init__(self, network: Any, processor: Any) -> None:
        # `Scorer` tries out ways to pack many prompts, none of which takes a picture.
        self.network, self._processor = network, processor
        self.picture: bytes | None = None
        """The PNG file that goes with the next prompt."""
        self._inputs: Any = None
        self._prompt: _Read | None = None
        self._reply: _Read | None = None

    def encode(self, prompt: str) -> Tokens:
        """The prompt's tokens, with as many in its picture's place as the model needs."""
        self.forget()
        inputs = self._processor(
            text=[prompt], add_special_tokens=False, return_tensors="pt", **self._image_arguments()
        )
        self._inputs = inputs.to(self.network.device, self.network.dtype)
        return tuple(inputs["input_ids"][0].tolist())

    def score(self, choices: Sequence[Choice]) -> Iterator[dict[Choice, Tensor]]:
        for choice in choices:
            asked, points = self._after(self._read_prompt(), choice.prompt), branching(choice.moves)
            steps = [
                self._after(asked, choice.prompt + stem).logits[list(options)].log_softmax(0)
                for stem, options in zip(points.stems, points.options, strict=True)
            ]
            routes = (torch.stack([steps[p][o] for p, o in route]) for route in points.routes)
            yield {choice: torch.stack([route.sum() for route in routes])}

    def next_logits(self, texts: Sequence[Continuation]) -> Tensor:
        (text,) = texts
        if self._reply is None or not text.written:
            self._reply = copy.deepcopy(self._read_prompt())
        else:
            self._reply = self._read_on(self._reply, text.prompt + text.written)
        return self._reply.logits[None]

    def prepare_for_replies(self) -> None:
        """The layers stay as transformers has them."""

    def release(self) -> None:
        self._reply = None

    def forget(self) -> None:
        self._prompt = None
        self.release()

    def _image_arguments(self) -> dict[str, Any]:
        if self.picture is None:
            return {}
        image = opened(self.picture)
        arguments: dict[str, Any] = {"images": [[image]]}
        if tile := getattr(self._processor.image_processor, "max_image_size", None):
            # SmolVLM would enlarge any picture to 17 tiles, which show no more than one.
            arguments["size"] = {"longest_edge": max(tile["longest_edge"], *image.size)}
        return arguments

    def _read_prompt(self) -> _Read:
        if self._prompt is None:
            tokens = tuple(self._inputs["input_ids"][0].tolist())
            self._prompt = self._forward(tokens, **self._inputs)
        return self._prompt

    def _after(self, start: _Read, tokens: Tokens) -> _Read:
        """Read on to the end of `tokens`, and leave `start` as it is."""
        return start if tokens == start.tokens else self._read_on(copy.deepcopy(start), tokens)

    def _read_on(self, start: _Read, tokens: Tokens) -> _Read:
        """Read on to the end of `tokens`, which uses `start` up."""
        new = torch.tensor([tokens[len(start.tokens) :]], device=self.network.device)
        return self._forward(tokens, input_ids=new, cache=start.cache)

    @torch.no_grad()
    def _forward(self, tokens: Tokens, **inputs: Any) -> _Read:
        output = self.network(**inputs, use_cache=True, logits_to_keep=1)
        return _Read(tokens, output.cache, output.logits[0, -1].float())
