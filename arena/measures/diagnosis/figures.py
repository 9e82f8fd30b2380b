"""Counts what a diagnosis has played, by deal, and estimates each figure with its interval."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from math import isnan, nan
from statistics import fmean

from arena.measures.diagnosis.look_ahead import consequences, look_ahead_refusal
from arena.measures.diagnosis.plan import Plan
from arena.measures.diagnosis.positions import Position, is_choice, replayed
from arena.measures.diagnosis.questions import PREDICTION, REPEATS, Question
from arena.records import Match, Turn
from arena.standings.results import whole_deals
from arena.store.reader import Summary
from ratings import Estimate
from ratings.resampling import Tally

UNAIDED = "unaided"
_NO_MOVE = ""

Key = tuple[str, str]
"""A measure, and which of its figures: `value`, `reference`, `difference` or `shortfall`."""


class Figures:
    """The values behind each figure. A measure has a value, and a reference to compare it with.

    What a void match would have given is NaN, for which the intervals allow.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        low, high = plan.game.return_range
        self._tallies: dict[tuple[float, float], Tally[Key]] = defaultdict(Tally)
        """By the range that their values can take."""
        self._return_range, self._gain_range = (low, high), (low - high, high - low)
        self.cases: Counter[str] = Counter()
        """For each measure, how many matches or positions it rests on."""
        self.unanswered = 0
        """Questions that got no legal move."""

    def estimates(self) -> dict[Key, Estimate]:
        means = (tally.means(bounds) for bounds, tally in self._tallies.items())
        return {key: estimate for found in means for key, estimate in found.items()}

    def add_returns(self, matches: Sequence[Summary]) -> None:
        """Each condition's return, and its gain over the unaided agent on the same deal."""
        keys = {self._plan.agent.name: UNAIDED} | {o.agent: o.key for o in self._plan.oracles}
        returns: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for match in whole_deals(matches):
            key, seat = keys[match.table[0]], match.seats.index(match.table[0])
            returns[match.deal][key].append(match.returns[seat])
            forfeited = match.outcome == "forfeit" and match.offender == seat
            self._tallies[0, 1].add(match.deal, (key, "forfeits"), forfeited)
            self.cases[key] += 1
        for deal, key in dict.fromkeys((match.deal, keys[match.table[0]]) for match in matches):
            if key not in returns[deal]:
                returns[deal][key] = [nan]
                for _ in range(self._plan.game.players):
                    self._tallies[0, 1].add(deal, (key, "forfeits"), nan)
        for deal, by_condition in returns.items():
            for key, own in by_condition.items():
                self._tallies[self._return_range].add(deal, (key, "value"), fmean(own))
                if key != UNAIDED and UNAIDED in by_condition:
                    gain = fmean(own) - fmean(by_condition[UNAIDED])
                    self._tallies[self._gain_range].add(deal, (key, "difference"), gain)

    def add_tactics(self, match: Match) -> None:
        """Whether the agent took each win that was one move away, and parried each threat."""
        # A void match counts as far as it got, or only the short ones would, which blunders end.
        if look_ahead_refusal(self._plan.game) or (match.fault and match.offender is None):
            return
        playback, seat = replayed(match), match.seats.index(self._plan.agent.name)
        for number, turn in enumerate(match.turns):
            if turn.seat != seat or not (is_choice(turn) and turn.played):
                continue
            leads_to = consequences(Position(playback, number))
            wins = [move for move, what in leads_to.items() if what == "wins"]
            parries = [move for move, what in leads_to.items() if what in ("safe", "draws")]
            measure, right = ("wins", wins) if wins else ("threats", parries)
            if 0 < len(right) < len(leads_to):
                self._add(match.deal, measure, turn.move in right, len(right) / len(leads_to), 1)

    def add_answers(self, answered: Sequence[tuple[Question, Match]]) -> None:
        """The answers to the questions on one match."""
        policies = {}
        for question, match in answered:
            self.unanswered += not (match.outcome == "void" or match.turns[0].played)
            if question.kind == PREDICTION:
                self._add_prediction(match.deal, _policy(question, match), question.turn)
            else:
                policies[question.kind] = _policy(question, match)
        if not (original := policies.get("original")):
            return
        deal, chance = answered[0][1].deal, 1 / len(answered[0][0].turn.legal_moves)
        if reordered := policies.get("reordered"):
            # Weighted so that every order counts alike: whoever ignores the order scores `chance`.
            first = chance * _first(original) + (1 - chance) * _first(reordered)
            self._add(deal, "first_listed", first, chance)
        pairs = {
            form: (policies[form], policies[again])
            for form, again in REPEATS.items()
            if policies.keys() >= {form, again}
        }
        if not (unchanged := pairs.pop("original", None)):
            return
        repeated = _agreement(*unchanged)
        self._add(deal, "repeat", repeated, chance)
        for form, changed in pairs.items():
            # Against the original's repeat alone, a form that makes the agent surer would seem
            # to change nothing. Against both repeats, any change of the policy lowers the figure.
            across = fmean(_agreement(*pair) for pair in product(unchanged, changed))
            self._add(deal, form, across, (repeated + _agreement(*changed)) / 2)

    def _add_prediction(self, deal: int, predicted: Mapping[str, float], turn: Turn) -> None:
        # Where nothing is hidden, the mover's own likeliest move is the best that one can name.
        stated = turn.reply.probabilities if self._plan.game.perfect_information else None
        best = max(stated.values()) if stated else None
        right = nan if predicted[_NO_MOVE] else predicted[turn.move or ""]
        self._add(deal, PREDICTION, right, 1 / len(turn.legal_moves), best)

    def _add(
        self, deal: int, measure: str, value: float, reference: float, best: float | None = None
    ) -> None:
        self.cases[measure] += not isnan(value)
        shares, differences = self._tallies[0, 1], self._tallies[-1, 1]
        shares.add(deal, (measure, "value"), value)
        shares.add(deal, (measure, "reference"), reference)
        differences.add(deal, (measure, "difference"), value - reference)
        if best is not None and best > reference + 1e-9:
            differences.add(deal, (measure, "shortfall"), (reference + best) / 2 - value)


def _policy(question: Question, answer: Match) -> dict[str, float]:
    """Each move's probability, in the order listed. It is the played move unless more is stated.

    To give no legal move is a choice too, which a changed prompt can bring about.
    """
    if answer.outcome == "void":
        return dict.fromkeys([*question.turn.legal_moves, _NO_MOVE], nan)
    turn = answer.turns[0]
    stated = (turn.reply.probabilities or {turn.move or "": 1.0}) if turn.played else {_NO_MOVE: 1}
    return {move: stated.get(move, 0.0) for move in (*turn.legal_moves, _NO_MOVE)}


def _first(policy: Mapping[str, float]) -> float:
    return nan if policy[_NO_MOVE] else next(iter(policy.values()))


def _agreement(one: Mapping[str, float], other: Mapping[str, float]) -> float:
    """The chance that a move drawn from each policy is the same."""
    return sum(probability * other[move] for move, probability in one.items())
