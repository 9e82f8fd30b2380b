"""A game as an OpenEnv server: each session plays one seat against an agent of ours."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from openenv.core.env_server import (
    Action,
    ConcurrencyConfig,
    Environment,
    Observation,
    State,
    create_fastapi_app,
)
from pydantic import Field
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import JSONResponse

import games
from arena.guests.chat import Chat
from arena.guests.host import Host, seating
from arena.guests.match import GuestMatch
from arena.jobs.conditions import Conditions
from arena.jobs.entrants import Entrant, enter
from games import InputError
from games.specs import validate

MOST_SESSIONS, LONGEST_MESSAGE = 256, 1 << 18
_LOOPBACK = ["127.0.0.1", "localhost"]

_Message = dict[str, Any]
_Receive = Callable[[], Awaitable[_Message]]
_Send = Callable[[_Message], Awaitable[None]]


class Written(Action):
    """All that the model wrote."""

    text: str


class Seen(Observation):
    """What one seat may know. At the end of a match it has only the `outcome`."""

    messages: list[dict[str, str]] = Field(default_factory=list)
    legal_moves: list[str] = Field(default_factory=list)
    seat: int = 0
    role: str = ""
    error: str | None = None
    """Why the last reply was refused."""
    outcome: str | None = None


def serve(
    game: str,
    opponent: Entrant,
    *,
    port: int = 8000,
    out: str | Path | None = None,
    name: str = "client",
    idle_seconds: float = 600,
    **settings: Any,
) -> None:
    """Serve until interrupted. `settings` are `seed`, `retries`, `max_turns` and the budget."""
    info, other, chat = games.info(game), enter(opponent), Chat({})
    # With a seed that it knew, a client could work out the hidden cards.
    conditions = validate(Conditions, {"seed": secrets.randbits(62)} | settings, "serve")
    if out is None and (conditions.max_cost, conditions.max_tokens) != (None, None):
        raise InputError("a budget is kept in a run, so it needs --out")
    with Host(out, conditions) as host:
        host.enter(info, {name: chat.identity}, [other])
        others, turns = {other.name: other.build()}, count()

        def deal(seed: int | None, seat: int | None) -> tuple[GuestMatch, int]:
            seat = (next(turns) if seed is None else seed) % info.players if seat is None else seat
            fixture = host.fixture(info.spec, seating(info.players, name, seat, other.name), seed)
            return host.begin(fixture, others), seat

        sessions = ConcurrencyConfig(
            max_concurrent_envs=MOST_SESSIONS, session_timeout=idle_seconds
        )
        app = create_fastapi_app(partial(Seat, deal, chat), Written, Seen, None, sessions)
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=_LOOPBACK)
        uvicorn.run(
            partial(_guarded, app, idle_seconds), host="127.0.0.1", port=port, interface="asgi3",
            ws_max_size=16 * LONGEST_MESSAGE, log_level="warning",
        )  # fmt: skip


class Seat(Environment):
    """One session. The reward is the game's return, and comes at the end."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(
        self, deal: Callable[[int | None, int | None], tuple[GuestMatch, int]], chat: Chat
    ) -> None:
        super().__init__()
        self._deal, self._chat, self._state = deal, chat, State()
        self._match: GuestMatch | None = None

    @property
    def state(self) -> State:
        return self._state

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, seat: int | None = None
    ) -> Seen:
        if not all(n is None or (type(n) is int and 0 <= n < 2**63) for n in (seed, seat)):
            raise InputError("seed and seat are whole numbers from 0 up")
        self._match, self._seat = self._deal(seed, seat)
        self._state = State(episode_id=episode_id)
        return self._seen(self._match)

    def step(self, action: Written, timeout_s: float | None = None) -> Seen:
        if (match := self._match) is None or match.result:
            raise InputError("no match is under way in this session; call reset")
        if match.decision:  # Or else the opponent's server failed, and is tried again.
            match.submit(self._chat.read(action.text, match.decision))
            self._state.step_count += 1
        return self._seen(match)

    def _seen(self, match: GuestMatch) -> Seen:
        match.advance()
        if asked := match.decision:
            return Seen(
                messages=self._chat.messages(asked),
                legal_moves=list(asked.legal_moves),
                seat=asked.seat,
                role=asked.role,
                error=asked.refused[-1].problem if asked.refused else None,
                reward=0.0,
            )
        ended, seat = match.so_far(), self._seat
        return Seen(
            seat=seat,
            role=ended.roles[seat],
            error=ended.reason if ended.offender == seat else None,
            outcome=ended.outcome,
            reward=ended.returns[seat] if ended.returns else None,
            done=True,
        )


async def _guarded(app: Any, idle: float, scope: _Message, receive: _Receive, send: _Send) -> None:
    """OpenEnv's server, without web pages as clients, oversized messages or idle sessions."""
    origin = dict(scope.get("headers", ())).get(b"origin", b"//localhost").decode("latin-1")
    if scope["type"] == "http" and scope["method"] != "GET":
        problem = "a match needs a session: connect to /ws, as OpenEnv's clients do"
        return await JSONResponse({"detail": problem}, 405)(scope, receive, send)  # type: ignore[arg-type]
    if scope["type"] != "websocket":
        return await app(scope, receive, send)
    if urlsplit(origin).hostname not in _LOOPBACK:
        return await send({"type": "websocket.close"})

    async def refuse(problem: str) -> None:
        error = {"type": "error", "data": {"message": problem, "code": "SESSION_ERROR"}}
        await send({"type": "websocket.send", "text": json.dumps(error)})

    async def checked() -> _Message:
        while True:
            try:
                message = await asyncio.wait_for(receive(), idle)
            except TimeoutError:
                await refuse(f"this session expired after {idle:g} idle seconds")
                return {"type": "websocket.disconnect", "code": 1001}
            if len(message.get("text") or "") <= LONGEST_MESSAGE:
                return message
            await refuse(f"a message takes at most {LONGEST_MESSAGE:,} characters")

    return await app(scope, checked, send)
