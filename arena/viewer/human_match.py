"""A match between a person and an agent, which waits between the person's moves."""

import secrets
from threading import Lock

from agents import Agent, Decision, parse_move
from agents.types import Typed
from arena.analysis.playback import Playback, play_back
from arena.guests.host import Host, seating
from arena.records import Match
from games import GameInfo, InputError, Stopped
from games.rules import View


class HumanMatch:
    """A match in the viewer, with a person in one seat and an agent in the others."""

    def __init__(
        self, host: Host, game: GameInfo, seat: int, person: str, name: str, agent: Agent
    ) -> None:
        self.game, self.seat, self.names = game, seat, seating(game.players, person, seat, name)
        self.answers: list[str] = []
        """The agent's moves since the person's last, in games that hide nothing."""
        self.since: list[View] = []
        """In such games, the view after the person's last move and after each of the answers."""
        self.problem: str | None = None
        """Why the person's last entry was no move, or why the others cannot go on."""
        self.turn_token = secrets.token_hex(8)
        """Names the person's present turn. A turn's number would tell how many seats acted."""
        self._match = host.begin(host.fixture(game.spec, self.names), {name: agent})
        self._lock = Lock()  # Two tabs may show one match.

    @property
    def result(self) -> Match | None:
        return self._match.result

    def decision(self) -> Decision | None:
        return self._match.decision

    def view(self) -> View | None:
        """What the person's seat may know, and after the end the whole truth."""
        if decision := self.decision():
            return {"seat": self.seat, "text": decision.text, **decision.view}
        if self.result is None or (playback := self._playback()) is None:
            return None
        return playback.view(len(self.result.turns), None) | {"seat": self.seat}

    def play(self, turn_token: str, entry: str | None, message: str | None) -> None:
        """Make the person's move. One for a turn that is already played does nothing."""
        with self._lock:
            if (decision := self.decision()) is None or turn_token != self.turn_token:
                return
            entry = (entry or "").strip()
            move = entry if decision.free_text else parse_move(entry, decision.legal_moves)
            if decision.needs_move and not move:
                self.problem = f"{entry} is not a legal move." if entry else "You gave no move."
                return
            self.turn_token = secrets.token_hex(8)
            self._match.submit(Typed(move if decision.needs_move else None, message or ""))

    def let_others_play(self) -> None:
        with self._lock:
            if self.result or self.decision():
                return
            try:
                self._match.advance()
            except (Stopped, InputError) as error:
                self.problem = str(error)
                return
            self.problem = None
            if self.game.perfect_information and (playback := self._playback()):
                turns = playback.match.turns
                own = max((n for n, turn in enumerate(turns) if turn.seat == self.seat), default=-1)
                self.answers = [turn.move for turn in turns[own + 1 :] if turn.move]
                positions = range(max(1, own + 1), len(turns) + 1)
                self.since = [playback.view(at, self.seat) for at in positions]

    def _playback(self) -> Playback | None:
        """The game is on offer, so the user has named it or it is built in."""
        return play_back(self._match.so_far(), named=True)
