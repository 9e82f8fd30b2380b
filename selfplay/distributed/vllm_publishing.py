"""Lets vLLM servers write the policy's replies: publishes its weights, and takes them off again."""

import asyncio
import logging
import shutil
import sys
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import torch

from agents import Decision, Reply, ServerFault
from agents.local.replying import ReplyingAgent
from agents.local.settings import LocalModel
from arena.engine.async_agents import wait_for
from arena.records import digest
from games import InputError, Stopped
from selfplay.distributed.vllm_servers import (
    OTHER_MODEL_GAP,
    AdapterServer,
    ModelServer,
    Probe,
    Server,
    Weights,
)
from selfplay.learning.policy import Policy
from selfplay.learning.references import WeightCopy

_LONGEST_OUTAGE_SECONDS = 900.0
_MOST_REQUESTS = 1000
"""To one server at once. The HTTP client opens no more connections."""
_FIRST_NOISE, _MOST_NOISES = 2e-3, 24
_FOLDER = "served.tmp"

_log = logging.getLogger("selfplay")


class ServedAgent:
    """One set of the policy's weights, which plays through the servers.

    Prompts and replies are the local agent's own, so both engines give the same records.
    """

    max_retries = sys.maxsize
    """A fault never voids a match, since a step would then learn from the short matches only."""

    def __init__(
        self,
        weights: Mapping[str | None, Weights],
        local: ReplyingAgent,
        servers: Sequence[Server],
        close: Callable[[], None],
    ) -> None:
        """`weights` are by role, or under None for all roles. `close` releases them."""
        self.weights, self._local, self._servers, self.close = weights, local, servers, close
        settings = self.settings = local.settings
        self.concurrency = min(settings.batch_size, _MOST_REQUESTS) * len(servers)
        self.rate_channel = "rollout servers"
        self._failing_since: float | None = None
        self._options = {
            "max_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "top_k": settings.top_k or 0,
            "stop_token_ids": sorted(local.model.template.end_tokens),
        }

    async def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        return list(await asyncio.gather(*map(self._reply, decisions)))

    async def _reply(self, decision: Decision) -> Reply:
        weights = self.weights.get(None) or self.weights[decision.role]
        prompt, started = self._local.prompt_for(decision), time.perf_counter()
        options = {**self._options, "seed": decision.rng.getrandbits(63)}
        server = min(self._servers, key=lambda server: (server.is_resting, server.in_flight))
        try:
            written = await server.write(weights, prompt.tokens, options)
        except ServerFault as fault:
            self._stop_after_long_outage(fault)
            raise
        self._failing_since = None
        reply = self._local.reply_to(decision, prompt, written, time.perf_counter() - started)
        # Importance weights divide by these, so they are not rounded.
        return replace(reply, log_probabilities=tuple(written.log_probabilities))

    def _stop_after_long_outage(self, fault: ServerFault) -> None:
        now = time.monotonic()
        self._failing_since = self._failing_since or now
        if now - self._failing_since >= _LONGEST_OUTAGE_SECONDS:
            raise Stopped(
                f"no server has written a reply for {_LONGEST_OUTAGE_SECONDS / 60:g} minutes "
                f"({fault}). The last checkpoint is kept; run the same command again to continue, "
                "with this rollout_url or another."
            )


class Publisher:
    """Makes agents of the policy's weights. Make it before any weight changes.

    It only writes the weights to the run's folder. A server loads them when it is first asked for
    a reply, and again after a restart, however far the learner has moved on by then.
    """

    def __init__(self, urls: Sequence[str], policy: Policy, run: Path) -> None:
        if policy.source.invocation:
            raise InputError(
                f"{policy.options.model} has an answer adapter, which vLLM cannot apply; train it "
                "further without rollout_url"
            )
        self._policy, self._folder = policy, run.resolve() / _FOLDER
        self._prefix = f"selfplay-{digest(str(self._folder))}-"
        self._roles: Sequence[str | None] = policy.settings.roles or (None,)
        self.takes_adapters = bool(policy.options.lora_rank)
        self._servers: list[Server]
        if self.takes_adapters:
            self._servers = [AdapterServer(url, policy.settings, self._prefix) for url in urls]
        else:
            base = Probe.of(policy, None)
            self._servers = [ModelServer(url, policy.settings, self._prefix, base) for url in urls]

    def check(self) -> None:
        """Raise unless every server takes the policy's weights and gives its probabilities."""
        shutil.rmtree(self._folder, ignore_errors=True)  # What a killed run has left.
        try:
            for server in self._servers:
                wait_for(server.tidy())
            self._load_present_weights()
            if self.takes_adapters:
                self._check_adapters_act()
        except ServerFault as fault:
            raise InputError(f"rollout_url: {fault} Has the server finished starting?") from None

    def _load_present_weights(self) -> None:
        with self.present_weights() as agent:
            for server in self._servers:
                wait_for(server.load(agent.weights[self._roles[0]]))

    @torch.no_grad()
    def _check_adapters_act(self) -> None:
        """A new adapter changes nothing, so a server that ignores it would pass. This one does."""
        policy, role = self._policy, self._roles[0]
        before, generator = Probe.of(policy, role), torch.Generator().manual_seed(0)
        with WeightCopy(policy, policy.weights).applied():
            for rounds in range(_MOST_NOISES):
                for weight in policy.weights:
                    noise = torch.randn(weight.shape, generator=generator).to(weight)
                    weight.add_(noise, alpha=_FIRST_NOISE * 1.4**rounds)
                policy.weights_changed()
                if before.gap(Probe.of(policy, role).log_probabilities) > 2 * OTHER_MODEL_GAP:
                    break
            try:
                self._load_present_weights()
            except InputError as error:
                raise InputError(
                    "a server has this run's model, but does not apply all of an adapter to it, so "
                    "it would never play what was learned. vLLM 0.32 ignores those of Qwen3.5; "
                    f"try a newer one. With a test adapter, {error}"
                ) from None

    def present_weights(self) -> closing[ServedAgent]:
        """The policy as it is now, which plays until it is closed."""
        name = self._new_name()
        try:
            self._policy.save(self._folder / name)
        except Exception as error:  # torch, safetensors and tokenizers each have their own errors.
            raise Stopped(
                f"cannot write the weights for the server to {self._folder} ({error}); make room "
                "and run the same command again to continue"
            ) from error
        probes = {role: Probe.of(self._policy, role) for role in self._roles}
        return self._agent(name, self._folder / name, probes)

    def checkpoint(self, folder: Path) -> closing[ServedAgent]:
        """A past checkpoint, which can play beside the policy only if it `takes_adapters`."""
        return self._agent(self._new_name(), folder.resolve(), {})

    def close(self) -> list[Exception]:
        """Leave the servers as they were found. Returns the errors of those where that failed."""
        failures = _on_each(self._servers, lambda server: server.close())
        shutil.rmtree(self._folder, ignore_errors=True)
        return failures

    def _new_name(self) -> str:
        return f"{self._prefix}{uuid4().hex[:16]}"

    def _agent(
        self, name: str, folder: Path, probes: Mapping[str | None, Probe]
    ) -> closing[ServedAgent]:
        weights, adapters = {}, LocalModel.of_checkpoint(folder).adapters
        for number, role in enumerate(self._roles):
            own_folder = adapters[number] if adapters else folder
            weights[role] = Weights(f"{name}-{number}", own_folder, probes.get(role))
        release = partial(self._release, name)
        local = cast(ReplyingAgent, self._policy.member(self._roles[0]))
        return closing(ServedAgent(weights, local, self._servers, release))

    def _release(self, name: str) -> None:
        # A server that fails now has lost the weights anyway, or gives them up in `close`.
        awake = [server for server in self._servers if not (server.is_resting or server.is_closed)]
        _on_each(awake, lambda server: server.release(name))
        shutil.rmtree(self._folder / name, ignore_errors=True)


@contextmanager
def serving(urls: Sequence[str], policy: Policy, run: Path) -> Iterator[Publisher]:
    """A publisher whose servers have been checked."""
    publisher, is_checked = Publisher(urls, policy, run), False
    try:
        publisher.check()
        is_checked = True
        yield publisher
    finally:
        # After a failed check, its own message says all that is wrong.
        for failure in publisher.close():
            if is_checked:
                _log.warning("Warning: a server may still hold weights of this run: %s", failure)


def _on_each(
    servers: Sequence[Server], call: Callable[[Server], Coroutine[Any, Any, None]]
) -> list[Exception]:
    """Call on all servers at once. Returns their faults and refusals."""

    async def attempt(server: Server) -> Exception | None:
        try:
            await call(server)
        except (ServerFault, InputError) as failure:
            return failure
        return None

    async def attempt_all() -> list[Exception | None]:
        return await asyncio.gather(*map(attempt, servers))

    return [failure for failure in wait_for(attempt_all()) if failure]
