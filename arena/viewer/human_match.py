"""A match between a person and an agent, which waits between the person's moves."""

import secrets
from collections.abc import Sequence
from threading import Lock

from agents import Agent, Decision, Reply, parse_move
from arena.analysis.playback import play_back
from arena.engine.judging import as_replies
from arena.engine.referee import Limits, Referee
from arena.records import Fixture, Match
from games import GameInfo
from games.rules import View

YOU = "You"

# Visitors share a loaded model, and two tabs may show one match, so one moves at a time.
_LOCK = Lock()


class HumanMatch:
    """A match in the viewer, with a person in one seat and an agent in the others."""

    def __init__(self, game: GameInfo, seat: int, name: str, agent: Agent) -> None:
        self.game, self.seat, self._agent = game, seat, agent
        self.names: Sequence[str] = [YOU if at == seat else name for at in range(game.players)]
        self.answers: list[str] = []
        """The agent's moves since the person's last, in games that hide nothing."""
        self.since: list[View] = []
        """In such games, the view after the person's last move and after each of the answers."""
        self.problem: str | None = None
        """Why the person's last entry was no move. It costs them no attempt."""
        self.turn_token = secrets.token_hex(8)
        """Names the person's present turn. A turn's number would tell how many seats acted."""
        fixture = Fixture(game.spec, 0, secrets.randbits(32), tuple(self.names))
        self._referee = Referee(fixture, Limits())

    @property
    def result(self) -> Match | None:
        return self._referee.result

    def decision(self) -> Decision:
        return self._referee.decision()

    def view(self) -> View | None:
        """What the person's seat may know, and after the end the whole truth."""
        if self.result is None:
            return dict(self.decision().view)
        if (playback := play_back(self.result)) is None:
            return None
        return playback.view(len(self.result.turns), None) | {"seat": self.seat}

    def play(self, turn_token: str, entry: str | None, message: str | None) -> None:
        """Make the person's move. One for a turn that is already played does nothing."""
        with _LOCK:
            if self.result or turn_token != self.turn_token:
                return
            decision, entry = self.decision(), (entry or "").strip()
            move = entry if decision.free_text else parse_move(entry, decision.legal_moves)
            if decision.needs_move and not move:
                self.problem = f"{entry} is not a legal move." if entry else "You gave no move."
                return
            self.answers, self.since, self.problem = [], [], None
            self.turn_token = secrets.token_hex(8)
            self._submit(Reply(move if decision.needs_move else None, message or ""))

    def let_others_play(self) -> None:
        with _LOCK:
            while self.result is None and self._referee.seat != self.seat:
                decision = self._referee.request().with_experience_of(self._agent).decision
                try:
                    (reply,) = as_replies(self._agent.act([decision]), [decision])
                except Exception as error:
                    self._referee.void(error, decision.seat)
                    return
                self._submit(reply)
                if self.game.perfect_information and reply.move:
                    self.answers.append(reply.move)

    def _submit(self, reply: Reply) -> None:
        self._referee.submit(reply)
        if self.game.perfect_information and (view := self.view()):
            self.since.append(view)
