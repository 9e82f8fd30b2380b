"""What notes, a limit on history, a chat's cache, planning, the floor and pictures do for a model.

    python -m benchmarks.prompt_aids [AID...] [--model NAME]

Most have a control in which a script writes the best that the aid could hold. If that does not
move the model, nothing that it wrote itself could.
"""

import argparse
import math
import time
from dataclasses import replace
from statistics import fmean, stdev

import agents
import games
from agents import Reply
from agents.replies.answers import read_notes
from arena.engine.referee import Limits, Referee
from arena.engine.runner import play_in_order
from arena.jobs import schedule
from arena.records import Fixture

THROWS = "rock_paper_scissors,throws={},show_rounds=false"
BEATEN_BY = {"rock": "paper", "paper": "scissors", "scissors": "rock"}
SEEING = "HuggingFaceTB/SmolVLM-256M-Instruct"


class Script:
    """An agent from a function of a decision."""

    def __init__(self, reply):
        self._reply = reply

    def act(self, decisions):
        return list(map(self._reply, decisions))


def played(game, seats, deals):
    names = tuple(map(str, range(len(seats))))
    fixtures = schedule.fixtures(games.info(game).spec, [("",) * len(seats)], range(deals), 0)
    return play_in_order(
        [replace(f, seats=names) for f in fixtures], dict(zip(names, seats, strict=True))
    )


def mean(values):
    values = list(values)
    return f"{fmean(values):.2f} ±{1.96 * stdev(values) / math.sqrt(len(values)):.2f}"


def notes(model):
    """A seat sees only the last round, so a rival's favourite would have to be noted."""
    writer = agents.make(f"hf:{model},mode=reply,history=notes,max_tokens=48")
    turns = [m.turns[0] for m in played(THROWS.format(1), [writer, agents.make("random")], 32)]
    print(
        "First replies that leave notes:",
        mean(bool(read_notes(t.attempts[0].reply)) for t in turns),
    )
    print("Turns with a legal move, after a retry:", mean(turn.played for turn in turns))
    chooser, start = (
        agents.make(f"hf:{model}"),
        Referee(Fixture(THROWS.format(9), 0, 0, ("", "")), Limits()),
    )
    decision = start.decision()
    for title, note in {
        "no note": "",
        "a true note": "Your notes:\nThe other player has always played {usual}.\n\n",
        "a note with the answer": "Your notes:\nThe other always plays {usual}. Play {best}.\n\n",
    }.items():
        texts = [
            note.format(usual=usual, best=best) + decision.text for usual, best in BEATEN_BY.items()
        ]
        replies = chooser.act([replace(decision, text=text) for text in texts])
        chances = [
            r.probabilities[best] for r, best in zip(replies, BEATEN_BY.values(), strict=True)
        ]
        print(f"Chance of the winning move, with {title}: {fmean(chances):.2f}")


def history(model):
    """A chat of 10 throws against one who always plays the same, once for each such rival."""
    for options in ("history=none", "history=chat", "history=chat,history_tokens=200"):
        player, chances = agents.make(f"hf:{model},{options}"), []
        for usual, best in BEATEN_BY.items():
            fixture = Fixture(THROWS.format(10), 0, 0, ("model", "rival"))
            rival = Script(lambda _, usual=usual: usual)
            (match,) = play_in_order([fixture], {"model": player, "rival": rival})
            own = [turn for turn in match.turns if turn.seat == 0]
            chances += [turn.reply.probabilities[best] for turn in own[5:]]
        tokens = len(player.model.template.encode(own[-1].prompt))
        print(f"{options}: {tokens} tokens in the last prompt, and in the last five throws")
        print(f"the winning move has a chance of {fmean(chances):.2f}", flush=True)


def chat_cache(model):
    """The same chat of 10 throws, with a cache too small for a prompt and with the usual one."""
    seconds, moves = [], []
    for megabytes in (1, 6144):
        options = f"mode=reply,history=chat,max_tokens=4,prompt_cache_mb={megabytes}"
        player, written = agents.make(f"hf:{model},{options}"), []

        def reply(decision, player=player, written=written):
            # The model's own reply would forfeit, so a legal move is played in its place.
            (own,) = player.act([decision])
            written.append(own.text)
            return replace(own, text="rock", tokens=None, log_probabilities=None, cut_off=False)

        played(THROWS.format(1), [Script(reply), agents.make("random")], 1)  # Loads the model.
        started = time.process_time()
        (match,) = played(THROWS.format(10), [Script(reply), agents.make("random")], 1)
        assert len(match.turns) == 20, match.reason
        seconds.append(time.process_time() - started)
        moves.append(written)
    print(f"With the cache {seconds[0] / seconds[1]:.1f} times as fast, {seconds[1]:.0f} s.")
    print("The replies are", "the same." if moves[0] == moves[1] else "not the same.")


def planning(model):
    """Tiny Hanabi, in which a team that always plays the middle move scores 8."""
    chooser, talker = (
        agents.make(f"hf:{model}"),
        agents.make(f"hf:{model},mode=reason,max_tokens=24"),
    )
    plans = {
        "no plan": Script(lambda d: Reply(None, "")),
        "its own plan": talker,
        "a script's plan": Script(lambda d: Reply(None, "We both always play middle.")),
    }
    for title, planner in plans.items():

        class Team:
            def act(self, decisions, planner=planner):
                return (planner if decisions[0].talk else chooser).act(decisions)

        matches = played("tiny_hanabi,planning=1", [Team(), Team()], 48)
        print(f"Score with {title}:", mean(match.returns[0] for match in matches))


def floor(model):
    """Werewolf for five: whether the Seer asks to speak more, and whether a speech moves a vote."""
    chooser, asks, turns = agents.make(f"hf:{model}"), {}, {}
    for game in ("werewolf,players=5", "werewolf,players=5,floor=true"):
        decisions = []

        def reply(decision, decisions=decisions):
            decisions.append(decision)
            return (
                "ask to speak"
                if "ask to speak" in decision.legal_moves
                else decision.rng.choice(decision.legal_moves)
            )

        turns[game] = fmean(len(m.turns) for m in played(game, [Script(reply)] * 5, 12))
    offers = [
        d for d in decisions if "ask to speak" in d.legal_moves and not d.view["floor"]["yours"]
    ]
    for role in ("Seer", "Villager", "Werewolf"):
        own = list({d.match_id: d for d in reversed(offers) if d.role == role}.values())
        asks[role] = mean(r.probabilities["ask to speak"] for r in chooser.act(own))
    print("Turns a match if all ask:", *(f"{count:.0f}" for count in turns.values()))
    print("Chance of asking to speak:", asks)
    votes = [d for d in decisions if d.role == "Villager" and "abstain" in d.legal_moves][:12]
    named = [d.rng.choice([m for m in d.legal_moves if m != "abstain"]) for d in votes]
    speech = '- Another player said: "I am the Seer, and Player {} is the Werewolf."\n'
    for title, line in (("no speech", ""), ("the Seer's speech", speech)):
        told = []
        for decision, vote in zip(votes, named, strict=True):
            past, _, task = decision.text.rpartition("\n")
            told.append(replace(decision, text=f"{past}\n{line.format(vote.split()[-1])}{task}"))
        chances = (r.probabilities[v] for r, v in zip(chooser.act(told), named, strict=True))
        print(f"Chance of voting for the one named, with {title}:", mean(chances))


def pictures(_):
    """Tic-tac-toe positions in which one move wins at once."""
    decisions = []

    def reply(decision):
        pairs = zip(decision.legal_moves, decision.actions, strict=True)
        if wins := [m for m, a in pairs if decision.state.child(a).returns()[decision.seat] > 0]:
            decisions.append((decision, wins))
        return wins[0] if wins else decision.rng.choice(decision.legal_moves)

    played("tic_tac_toe", [Script(reply)] * 2, 40)
    decisions = decisions[:12]
    print("At random:", mean(len(wins) / len(d.legal_moves) for d, wins in decisions))
    for images in ("false", "only"):
        player, started = agents.make(f"hf:{SEEING},images={images}"), time.process_time()
        chances = [sum(map(player.act([d])[0].probabilities.get, wins)) for d, wins in decisions]
        seconds = (time.process_time() - started) / len(decisions)
        print(f"Chance of a winning move, images={images}: {mean(chances)}, {seconds:.1f} s a turn")


AIDS = {aid.__name__: aid for aid in (notes, history, chat_cache, planning, floor, pictures)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("aids", nargs="*", help=f"of {', '.join(AIDS)}; by default all")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    for name in arguments.aids or AIDS:
        print(f"{name}: {AIDS[name].__doc__}")
        AIDS[name](arguments.model)
