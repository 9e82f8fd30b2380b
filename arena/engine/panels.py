"""Plays a panel's turn as a series of requests to its members.

To the runner a member is an agent like any other, so it is batched, retried, journalled and kept
to the budget like one. Only the panel's final reply reaches the game.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from random import Random

from agents import Agent, Attempt, Decision, Reply
from agents.panels.discussion import Discussion, Opinion
from agents.panels.settings import Panel, member_name
from arena.engine.judging import judge
from arena.engine.referee import Limits, Referee
from arena.engine.requests import MemberCall, Request
from arena.records import Fixture


def with_members(agents: Mapping[str, Agent]) -> dict[str, Agent]:
    """These agents, and the members of their panels that are not among them yet."""
    everyone = dict(agents)
    for name, agent in agents.items():
        if isinstance(agent, Panel) and member_name(name, 0) not in agents:
            everyone |= {member_name(name, n): member for n, member in enumerate(agent.members)}
    return everyone


def waiting_panels(
    agents: Mapping[str, Agent], async_agents: Mapping[str, Agent]
) -> dict[str, Agent]:
    """Each panel among `agents` that waits on a server, with the first member that does."""
    waiting: dict[str, Agent] = {}
    for name, agent in agents.items():
        for number in range(len(agent.settings.members) if isinstance(agent, Panel) else 0):
            if member := async_agents.get(member_name(name, number)):
                waiting.setdefault(name, member)
    return waiting


class PanelReferee(Referee):
    """The referee of a match in which some seats are panels. Each seat has its own discussion."""

    def __init__(self, fixture: Fixture, limits: Limits, panels: Mapping[str, Panel]) -> None:
        super().__init__(fixture, limits)
        self._discussions = {
            seat: Discussion(panels[name].settings)
            for seat, name in enumerate(fixture.seats)
            if name in panels
        }
        self._opinions: dict[tuple[int, int], list[dict[int, Opinion]]] = defaultdict(list)
        """By seat and that seat's turn: for each attempt, the last opinion in each place."""

    def request(self, position: int = 0, past: str = "") -> Request:
        request = super().request(position, past)
        if not (discussion := self._discussions.get(self.seat)):
            return request
        member = discussion.panel.member_number(discussion.question.place)
        return replace(request, call=MemberCall(member, len(discussion.opinions)))

    def decision(self) -> Decision:
        decision = super().decision()
        if not (discussion := self._discussions.get(self.seat)):
            return decision
        decision = self._with_own_past(decision, discussion)
        # Before the discussion is added, so that the search goes by the position alone.
        decision = discussion.asked.with_experience(decision, self.fixture.seed)
        rng = Random(repr((decision.rng.random(), len(discussion.opinions))))
        return replace(decision, text=discussion.text(decision.text), rng=rng)

    def submit(self, reply: Reply) -> None:
        if discussion := self._discussions.get(self.seat):
            decision = super().decision()
            verdict = judge(reply, decision)
            opinion = Opinion(reply, verdict.move, verdict.message, verdict.problem)
            discussion.opinions.append(opinion)
            if not discussion.is_over:
                return
            self._opinions[self.seat, len(decision.earlier)].append(discussion.latest())
            self._discussions[self.seat] = Discussion(discussion.panel)
            reply = discussion.reply(decision.rng, decision.legal_moves)
        super().submit(reply)

    def _with_own_past(self, decision: Decision, discussion: Discussion) -> Decision:
        """The seat's past, with the waiting member's replies in place of the panel's."""
        place, keeps_notes = discussion.question.place, discussion.asked.history == "notes"
        earlier = []
        for number, turn in enumerate(decision.earlier):
            if not (heard := self._opinions[self.seat, number]):  # A measure has put it there.
                earlier.append(turn)
                continue
            own = heard[-1][place]
            was_played = (own.move, own.message) == (turn.move, turn.message)
            # For a reply without text, a chat shows the answer that was played.
            reply = own.reply if was_played or keeps_notes else Reply()
            earlier.append(replace(turn, attempts=(Attempt(reply),)))
        refused = []
        attempts = self._opinions[self.seat, len(decision.earlier)]
        for attempt, opinions in zip(decision.refused, attempts, strict=True):
            own = opinions[place]
            problem = own.problem or f"The panel's answer was refused. {attempt.problem}"
            refused.append(Attempt(own.reply, problem))
        return replace(decision, earlier=tuple(earlier), refused=tuple(refused))
