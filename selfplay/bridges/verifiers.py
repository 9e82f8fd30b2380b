"""For verifiers and prime-rl: a taskset of deals, and an environment with an agent a seat."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack
from itertools import count
from typing import Any

import httpx2
import verifiers.v1 as vf
from pydantic import Field, create_model
from verifiers.v1.dialects.chat import message_to_wire

import games
from agents import Reply, Usage
from games import InputError
from selfplay.bridges.collecting import Table

__all__ = ["Deals", "Game", "OneRequest"]

_MOST_SEATS = 10


class DealsConfig(vf.TasksetConfig):
    """Which game is dealt."""

    game: str = "kuhn_poker"


class Deal(vf.TaskData):
    """One deal. The seat is the model's if there is an opponent."""

    deal: int
    seat: int


class DealTask(vf.Task[Deal, vf.State, vf.TaskConfig]):
    """It has no prompt, since the game words each turn."""


class Deals(vf.Taskset[DealTask, DealsConfig]):
    """Deal after deal, with the seat going round."""

    INFINITE = True

    def load(self) -> Iterator[DealTask]:
        game = games.info(self.config.game)
        for n in count():
            data = Deal(name=f"{game.spec}#{n}", prompt=None, deal=n, seat=n % game.players)
            yield DealTask(data, self.config.task)


class _Options(vf.EnvConfig):
    """`opponent`, `out` and `options` are those of `selfplay.collect`."""

    opponent: str | None = None
    out: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)


# An agent's default runtime is a sandbox that is rented online.
_SEAT = vf.AgentConfig(runtime=vf.SubprocessConfig())
_SEATS: dict[str, Any] = {f"seat{n}": (vf.AgentConfig, _SEAT) for n in range(_MOST_SEATS)}
GameConfig = create_model("GameConfig", __base__=_Options, **_SEATS)


class Game(vf.Env[GameConfig]):
    """An episode is a match. Each seat has a trace, whose reward is the seat's return."""

    async def start(self) -> None:
        config = self.config
        self._table = Table(config.taskset.game, config.opponent, config.out, config.options)
        if self._table.game.players > _MOST_SEATS:
            raise InputError(f"this environment has agents for {_MOST_SEATS} seats")
        self._host = self._table.open()

    async def stop(self) -> None:
        if hasattr(self, "_host"):
            self._host.close()

    async def run(self, task: DealTask, agents: Any) -> None:
        table, seats = self._table, {}
        fixture = self._host.fixture(table.game.spec, table.seats(task.data.seat), task.data.deal)
        match = self._host.begin(fixture, table.others)
        async with AsyncExitStack() as interactions:
            await asyncio.to_thread(match.advance)
            while asked := match.decision:
                if asked.seat not in seats:
                    opened = getattr(agents, f"seat{asked.seat}").interaction(task)
                    seats[asked.seat] = await interactions.enter_async_context(opened)
                reply = await _reply(seats[asked.seat], table.chat.messages(asked))
                match.submit(table.chat.read(reply, asked))
                await asyncio.to_thread(match.advance)
        ended = match.so_far()
        if self._host.run:
            self._host.run.add_spending([ended])
        if not ended.returns:
            raise RuntimeError(f"the match is void: {ended.reason}")
        for seat, interaction in seats.items():
            interaction.trace.record_reward("return", ended.returns[seat])
            interaction.trace.record_metric("forfeit", float(ended.offender == seat))
            interaction.trace.info.update(role=ended.roles[seat], match=ended.id)


async def _reply(interaction: Any, messages: list[dict[str, str]]) -> Reply:
    segment, trace = await interaction.turn(messages), interaction.trace
    if segment.terminated:
        raise RuntimeError(f"a seat gave no reply: {trace.errors or trace.stop_condition}")
    call = trace.calls[-1]
    return Reply(
        text=segment.last_reply,
        reasoning=segment.messages[-1].reasoning_content,
        cut_off=call.finish_reason == "length",
        usage=call.usage and Usage(call.usage.input_tokens, call.usage.completion_tokens),
    )


class OneRequest(vf.Harness[vf.HarnessConfig]):
    """Sends a turn's messages as they are. verifiers' own would join them to the earlier turns."""

    SUPPORTS_RESUME = APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, _: Any, data: Any
    ) -> Any:
        body = {"model": ctx.model, "messages": list(map(message_to_wire, data.prompt))}
        key = {"Authorization": f"Bearer {secret}"}
        async with httpx2.AsyncClient(timeout=None, trust_env=False, headers=key) as client:
            answer = await client.post(f"{endpoint}/chat/completions", json=body)
        return vf.ProgramResult(exit_code=int(answer.is_error), stdout="", stderr=answer.text)

    async def resume(self, *arguments: Any) -> Any:
        *same, data, messages = arguments[:8]
        same.append(data.model_copy(update={"prompt": messages}))
        return await self.launch(*same)
