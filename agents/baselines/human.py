"""A person at the terminal."""

from collections.abc import Sequence

from agents.prompts.messages import list_moves
from agents.replies.parsing import parse_move
from agents.settings import AgentSettings
from agents.types import Decision, Reply, Typed
from games import Stopped


class Human(AgentSettings):
    """The `human` kind of agent."""

    needs_terminal = True

    def build(self) -> "HumanAgent":
        return HumanAgent()


class HumanAgent:
    """Prints each turn, and reads the move and any message from the terminal."""

    batch_size = 1  # So that one match is played out before the next begins.

    def __init__(self) -> None:
        self._rules_shown: set[str] = set()

    def act(self, decisions: Sequence[Decision]) -> list[Reply]:
        try:
            return [self._ask(decision) for decision in decisions]
        except EOFError:
            raise Stopped("the input ended before the match did") from None

    def _ask(self, decision: Decision) -> Reply:
        if decision.rules not in self._rules_shown:
            self._rules_shown.add(decision.rules)
            print(decision.rules)
        print(f"\n{decision.text}")
        if decision.refused:
            print(f"Refused: {decision.refused[-1].problem}")
        message = input("Say (Enter for nothing): ") if decision.talk else None
        if not decision.needs_move:
            return Typed(message=message)
        if decision.legal_moves:
            print(list_moves(decision.legal_moves))
        if decision.free_text:
            wanted = "a legal move or " * bool(decision.legal_moves) + decision.free_text
            while not (text := input(f"Type {wanted}: ").strip()):
                pass
            return Typed(text, message)
        while (move := parse_move(input("Your move: "), decision.legal_moves)) is None:
            print("That is not one of the legal moves.")
        return Typed(move, message)
