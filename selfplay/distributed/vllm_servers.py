"""vLLM servers: each is given weights, and only replies that came from those are taken."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from agents import ServerFault
from agents.local.generation import Written
from agents.local.options import LocalOptions
from agents.local.packing import Continuation, Tokens
from games import InputError, Stopped
from selfplay.distributed.vllm_client import Client, Refused
from selfplay.learning.policy import Policy

# It stops where no model is sure of the next token, which `Client.score` relies on.
_QUESTION = "You hold a queen, and your opponent has just raised. What will you do, and why?"
_ANSWER = "I would rather call than fold, since he bluffed twice before. It reminds me of the"
OTHER_MODEL_GAP = 0.25
"""Over this mean gap on a probe, the cause is other weights and not rounding."""
_REST_SECONDS = 2.0

_log = logging.getLogger("selfplay")
_AS_STARTED = "default"
"""vLLM's weight version until one is set."""


@dataclass(frozen=True, slots=True)
class Probe:
    """A fixed text, and the learner's log-probability of each of its tokens but the first.

    Names cannot tell which model a server has: one model has many paths, and one path many models.
    """

    tokens: Tokens
    log_probabilities: Sequence[float]

    @classmethod
    @torch.no_grad()
    def of(cls, policy: Policy, role: str | None) -> "Probe":
        text = policy.model.prompt([{"role": "user", "content": _QUESTION}]) + _ANSWER
        tokens = policy.model.prompt_tokens(text, 1)
        item = Continuation(tokens[:1], tokens[1:])
        with policy.precision():
            (scored,) = policy.member(role).scorer.score_replies([item], 1.0, False)
        return cls(tokens, scored[item][0].tolist())

    def gap(self, served: Sequence[float]) -> float:
        """The mean absolute difference from a server's log-probabilities of the same text."""
        return fmean(abs(a - b) for a, b in zip(self.log_probabilities, served, strict=True))


@dataclass(frozen=True, slots=True)
class Weights:
    """An adapter or a whole model in a folder, under a name that no other weights ever have."""

    name: str
    folder: Path
    probe: Probe | None
    """None for a past checkpoint, whose replies are not trained on."""


class Server(ABC):
    """A server that may restart at any moment, and so lose the weights that it was given."""

    def __init__(self, url: str, settings: LocalOptions, prefix: str) -> None:
        """`prefix` begins the name of all weights of this run, and of no other run's."""
        self.client, self._settings, self._prefix = Client(url), settings, prefix
        self.in_flight = 0
        self.is_closed = False
        self._loaded: set[str] = set()
        """The names of the weights that it had, and passed their probe with, when last seen."""
        self._loading = asyncio.Lock()
        self._fault: ServerFault | None = None
        self._rests_until = 0.0

    @property
    def is_resting(self) -> bool:
        """Whether it failed a moment ago. It gets no requests then."""
        return time.monotonic() < self._rests_until

    async def write(
        self, weights: Weights, prompt: Sequence[int], options: Mapping[str, Any]
    ) -> Written:
        """A reply from `weights`, or a `ServerFault` if it is worth asking again."""
        self.in_flight += 1
        try:
            await self.load(weights)
            try:
                written = await self._sample(weights, prompt, options)
            except ServerFault as fault:
                self._failed(fault)
                raise
        finally:
            self.in_flight -= 1
        if self._fault and not self.is_resting:
            self._fault = None
            _log.warning("The server at %s is writing replies again.", self.client.url)
        return written

    async def load(self, weights: Weights) -> None:
        async with self._loading:
            if self.is_closed:  # Matches that play ahead outlive a run that has stopped.
                raise Stopped("the run has stopped")
            if weights.name in self._loaded:
                return
            if self.is_resting:
                raise ServerFault(str(self._fault))
            try:
                await self._load(weights)
            except ServerFault as fault:
                self._failed(fault)
                raise
            self._loaded.add(weights.name)

    async def release(self, prefix: str) -> None:
        """Say that the weights whose names begin so will not play again."""
        self._loaded = {name for name in self._loaded if not name.startswith(prefix)}

    async def close(self) -> None:
        async with self._loading:
            self.is_closed = True
            self._loaded.clear()
            try:
                await self.tidy()
            finally:
                await self.client.close()

    @abstractmethod
    async def tidy(self) -> None:
        """Take all weights of this run off the server, also those that a killed process left."""

    @abstractmethod
    async def _load(self, weights: Weights) -> None:
        """Give the server these weights unless it has them, and check them."""

    @abstractmethod
    async def _sample(
        self, weights: Weights, prompt: Sequence[int], options: Mapping[str, Any]
    ) -> Written:
        """Raises a `ServerFault` if the reply may be from other weights."""

    async def _check(self, model: str, probe: Probe, options: Mapping[str, Any]) -> None:
        url, settings = self.client.url, self._settings
        scores, after_temperature = await self.client.score(model, probe.tokens, options)
        if not (gap := probe.gap(scores)) <= OTHER_MODEL_GAP:  # Also NaN.
            raise InputError(
                f"the server at {url} does not give this run's probabilities: on a fixed text its "
                f"log-probabilities are {gap:.2f} a token from the learner's, and the limit is "
                f"{OTHER_MODEL_GAP}. {await self._which_model()} If that is the same model, "
                "serve it unquantised, or with --dtype float32."
            )
        if settings.temperature != 1 and not after_temperature:
            raise InputError(
                f"the server at {url} reports log-probabilities before temperature, and this run's "
                f"is {settings.temperature:g}. Start it with --logprobs-mode processed_logprobs"
            )

    async def _which_model(self) -> str:
        served = next(iter((await self.client.models()).values()))
        return f"It serves {served!r}, and the run trains {self._settings.base!r}."

    def _failed(self, fault: ServerFault) -> None:
        if not self._fault and self._loaded:
            _log.warning("Warning: %s. Its replies will be asked for again.", str(fault).strip("."))
        self._loaded.clear()
        self._fault, self._rests_until = fault, time.monotonic() + _REST_SECONDS


class AdapterServer(Server):
    """Each request names its adapter, so a server that has lost it refuses to answer."""

    async def release(self, prefix: str) -> None:
        await super().release(prefix)
        for name in await self.client.models():
            if name.startswith(prefix):
                await self.client.post("/v1/unload_lora_adapter", lora_name=name)

    async def tidy(self) -> None:
        await self.release(self._prefix)

    async def _load(self, weights: Weights) -> None:
        if weights.name not in await self.client.models():
            adapter = {"lora_name": weights.name, "lora_path": str(weights.folder)}
            try:
                await self.client.post("/v1/load_lora_adapter", **adapter)
            except Refused as refusal:
                problem = await self._explain(refusal, weights)
                raise InputError(f"the server at {self.client.url} {problem}") from None
        if weights.probe:
            try:
                await self._check(weights.name, weights.probe, {})
            except Refused as refusal:
                raise self._lost_or(refusal) from None

    async def _sample(
        self, weights: Weights, prompt: Sequence[int], options: Mapping[str, Any]
    ) -> Written:
        try:
            return await self.client.sample(weights.name, prompt, options)
        except Refused as refusal:
            raise self._lost_or(refusal) from None

    def _lost_or(self, refusal: Refused) -> Exception:
        if refusal.status == 404:
            return ServerFault(f"{self.client.url} has lost the adapter, as it does in a restart")
        return refusal

    async def _explain(self, refusal: Refused, weights: Weights) -> str:
        said = refusal.said
        if "max_lora_rank" in said:
            return f"needs a higher --max-lora-rank: {said}"
        if refusal.status == 404 and str(weights.folder) in said:
            return (
                f"cannot read the adapter in {weights.folder}. Give an --out that the server sees "
                "at the same path, on a shared disk or a mounted volume."
            )
        if refusal.status == 404 or "lora_manager" in said or "not enabled" in said:
            return (
                "does not load adapters. Start it with --enable-lora, and with "
                "VLLM_ALLOW_RUNTIME_LORA_UPDATING=True in its environment."
            )
        return f"cannot load the adapter ({said}). {await self._which_model()}"


class ModelServer(Server):
    """A restart brings the base model back under the same name, and requests go on succeeding.

    So the server's weight version is set to the weights' name, and is read after every reply.
    """

    def __init__(self, url: str, settings: LocalOptions, prefix: str, base: Probe) -> None:
        """`base` is of the model before training."""
        super().__init__(url, settings, prefix)
        self._base = base
        self._model = ""
        self._replacements = 0

    async def tidy(self) -> None:
        if (await self._version()).startswith(self._prefix):
            source = next(iter((await self.client.models()).values()))
            await self._replace(source, _AS_STARTED)

    async def _load(self, weights: Weights) -> None:
        self._model = next(iter(await self.client.models()))
        version = await self._version()
        if version == _AS_STARTED:  # Another model must not be overwritten.
            await self._check(self._model, self._base, {})
        elif not version.startswith(self._prefix):
            raise InputError(
                f"the server at {self.client.url} holds the weights {version!r} of another run. "
                "With lora_rank=0 a run needs a server of its own; if that run is over, restart it."
            )
        if version != weights.name:
            await self._replace(str(weights.folder), weights.name)
        if weights.probe:
            await self._check(self._model, weights.probe, {"cache_salt": weights.name})

    async def _sample(
        self, weights: Weights, prompt: Sequence[int], options: Mapping[str, Any]
    ) -> Written:
        # The salt keeps apart the cached prefixes of different weights.
        options, replacements = {**options, "cache_salt": weights.name}, self._replacements
        written = await self.client.sample(self._model, prompt, options)
        # The version alone would pass a reply from before another request put the weights back.
        if await self._version() != weights.name or self._replacements != replacements:
            raise self._lost()
        return written

    async def _replace(self, source: str, version: str) -> None:
        client, changing = self.client, f"{self._prefix}changing"
        self._replacements += 1
        await client.post("/update_weight_version", new_version=changing)
        await client.post("/pause")  # It also empties the prefix cache.
        try:
            arguments = {"weights_path": source}
            await client.post("/collective_rpc", method="reload_weights", kwargs=arguments)
        except Refused as refusal:
            raise InputError(
                f"the server at {client.url} cannot load the weights in {source} ({refusal.said}). "
                "It must see the run's folder at the same path, on a shared disk or a mounted "
                "volume."
            ) from None
        finally:
            await client.post("/resume")
        if await self._version() != changing:
            raise self._lost()
        await client.post("/update_weight_version", new_version=version)

    async def _version(self) -> str:
        try:
            return str((await self.client.get("/weight_info"))["weight_version"])
        except (Refused, LookupError, TypeError):
            raise InputError(
                f"the server at {self.client.url} does not take whole weights, which lora_rank=0 "
                "trains. Start it with VLLM_SERVER_DEV_MODE=1 in its environment."
            ) from None

    def _lost(self) -> ServerFault:
        return ServerFault(f"{self.client.url} has lost the weights, as it does in a restart")
