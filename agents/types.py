"""What an agent is asked and what it answers."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Protocol

from games import SILENCE, pictures


@dataclass(frozen=True, slots=True)
class Usage:
    """A reply's tokens, cost and time. A reply with usage is stored and counts toward budgets."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In the unit of the agent's prices. None if it has no prices."""
    seconds: float = 0.0
    reasoning_tokens: int | None = None
    """How many of the output tokens were thinking, where the server says so."""
    model: str | None = None
    """The model that answered, as the server named it."""
    fingerprint: str | None = None
    """The server's mark for its weights and configuration."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A move, a message or both; or free `text` from which the runner reads them."""

    move: str | None = None
    """One of the legal moves, or the text of a free-text action."""
    message: str | None = None
    """What the seat says aloud, where it may talk."""
    text: str | None = None
    """All that a model wrote. Other seats never see it."""
    reasoning: str | None = None
    """Thinking that came apart from the text. It is stored, and never searched for a move."""
    prompt: str | None = None
    """Exactly what a model was sent."""
    probabilities: Mapping[str, float] | None = None
    """The policy that `move` was drawn from, when the agent knows it."""
    tokens: tuple[int, ...] | None = None
    """What a local model sampled, end token included."""
    cut_off: bool = False
    """Whether the text ended at the limit on tokens."""
    usage: Usage | None = None
    log_probabilities: tuple[float, ...] | None = None
    """Of each of `tokens`, as it was sampled."""
    picture: str | None = None
    """The picture that went with `prompt`: a data URL, or a digest if it can be drawn again."""
    messages: tuple[dict[str, str], ...] | None = field(default=None, repr=False, kw_only=True)
    """`prompt` as chat messages, before any chat template. Tools come first, as role `tools`."""
    provider_fields: str | None = field(default=None, repr=False, kw_only=True)
    """As JSON, what a server wants back with this reply, such as a tool call's signature."""

    @property
    def written(self) -> str:
        """The reply as one text."""
        return self.text if self.text is not None else self.move or self.message or ""


class Typed(Reply):
    """A person's reply. If it is refused they are asked again, however often."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Attempt:
    """One reply at a turn, played or refused."""

    reply: Reply
    problem: str | None = None
    """Why the reply was refused, in words for the agent."""


@dataclass(frozen=True, slots=True)
class EarlierTurn:
    """One of a seat's own turns before the present one: what it was asked, and what it replied."""

    text: str
    legal_moves: tuple[str, ...]
    view: Mapping[str, Any]
    talk: bool
    free_text: str | None
    attempts: tuple[Attempt, ...]
    """Every reply in order. The last one was played."""
    move: str | None
    message: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """One seat's turn. It holds only what that seat may know."""

    match_id: str
    game: str
    seat: int
    role: str
    rules: str
    text: str
    legal_moves: tuple[str, ...]
    actions: tuple[int, ...]
    """The game's number for each legal move."""
    view: Mapping[str, Any]
    rng: Random
    """Seeded by the deal, seating rotation, rollout, seat and turn: use no other."""
    talk: bool = False
    refused: tuple[Attempt, ...] = ()
    """Earlier attempts at this turn."""
    copy_state: Callable[[], Any] | None = field(default=None, repr=False)
    free_text: str | None = None
    """What text the game takes as an action at this turn, in words; None if it takes none."""
    earlier: tuple[EarlierTurn, ...] = field(default=(), repr=False)
    """This seat's turns so far, the oldest first."""
    image: Any = field(default=None, repr=False, compare=False)
    """The image in the seat's observation, as the game gave it. Agents read `picture`."""
    position: str = field(default="", repr=False, compare=False)
    """`text` as it was first given, before any experience, hint or discussion was added to it."""

    def __post_init__(self) -> None:
        if not self.position:
            object.__setattr__(self, "position", self.text)

    @property
    def picture(self) -> bytes | None:
        """The seat's picture of the game as a PNG file, made anew; None if this turn has none."""
        return pictures.picture(self.game, self.view, self.image)

    @property
    def state(self) -> Any:
        """A fresh copy of the game's state if it has perfect information, else None."""
        return self.copy_state() if self.copy_state else None

    @property
    def needs_move(self) -> bool:
        """False on a turn that is only for talk."""
        return bool(self.free_text) or not (self.talk and self.legal_moves == (SILENCE,))


Replies = Sequence[Reply | str]


class Agent(Protocol):
    """Anything that answers a batch of decisions.

    Optional: `start(match_id, seat)` and `end(match_id, seat, payoff)` around each match,
    `runs_on`, a text for the user on its device and engine, and for an async agent the numbers
    `concurrency` and `max_retries`.

    A resumed match reuses an agent's stored replies only if the agent has `reused(decision, reply)`
    to be told of each, or sets `stateless = True`. Any other agent is asked again.
    """

    def act(self, decisions: Sequence[Decision], /) -> Replies | Awaitable[Replies]: ...


class BilledError(Exception):
    """A try that gave no reply. Its `usage`, if it was or may have been billed, counts."""

    usage: Usage | None = None


class ServerFault(BilledError):
    """A temporary failure. It is tried again and costs the agent no attempt."""

    def __init__(
        self, message: str, retry_after: float | None = None, *, usage: Usage | None = None
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.usage = usage


class RateLimited(ServerFault):
    """A quota is used up. If it stays so through all retries, the run stops."""


class Filtered(BilledError):
    """A server's content filter withheld the reply. The agent is not to blame."""

    def __init__(self, message: str, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.usage = usage


class ContextOverflow(BilledError):
    """The prompt does not fit the model. Asking again cannot help."""


def sample(
    policy: Mapping[str, float],
    rng: Random,
    prompt: str | None = None,
    messages: tuple[dict[str, str], ...] | None = None,
) -> Reply:
    """A reply drawn from `policy`, which it carries along."""
    (move,) = rng.choices(list(policy), list(policy.values()))
    return Reply(move, probabilities=policy, prompt=prompt, messages=messages)
