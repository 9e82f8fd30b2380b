"""A round table of speakers with secret roles."""

import math
from collections.abc import Callable

from arena.viewer.boards.scene import Scene, talk_log
from arena.viewer.markup import Content, Node, el, flags, percent
from arena.viewer.parts import seat_badge, seated
from games.library import avalon as avalon_rules
from games.library import werewolf as werewolf_rules

_QUESTS = 5
_AIMED_AT_A_SEAT = ("assassinate", "kill", "protect", "inspect", "vote")


def avalon(scene: Scene) -> Content:
    view = scene.view

    def standing(seat: int) -> tuple[str, str]:
        evil = seat in (view["evil"] or ())
        role = view["roles"][seat] or ("evil" if evil else "?")
        return flags(evil=evil, chosen=seat in view["team"]), role + " · leader" * (
            seat == view["leader"]
        )

    results = [".won" if quest["succeeded"] else ".lost" for quest in view["quests"]]
    quests = (
        el(f".quest{look}", str(n + 1))
        for n, look in enumerate([*results, *[""] * _QUESTS][:_QUESTS])
    )
    phase = f"Proposal {view['rejections'] + 1}: {view['phase']}"
    if view["phase"] == "assassinate":
        phase = "The Assassin names Merlin"
    centre = [el("small", "Quests"), el(".row", quests), el("b", _winner(scene) or phase)]
    if view["team"]:
        centre.append(el(".row", el("small", "Team"), map(seat_badge, view["team"])))
    return [_round_table(scene, standing, centre), talk_log(view, avalon_rules.describe)]


def werewolf(scene: Scene) -> Content:
    view = scene.view
    learned = {seat: "Werewolf" if wolf else "no Werewolf" for seat, wolf in view["inspected"]}

    def standing(seat: int) -> tuple[str, str]:
        role, dead = view["roles"][seat] or learned.get(seat, "?"), seat not in view["alive"]
        return flags(evil=role == "Werewolf", dead=dead), role + " · dead" * dead

    time = "Day" if view["phase"] in ("discuss", "vote", "over") else "Night"
    phase = None if view["phase"] in ("night", "over") else el("small", view["phase"].capitalize())
    centre = [el("b", _winner(scene) or f"{time} {view['day']}"), phase]
    return [_round_table(scene, standing, centre), talk_log(view, werewolf_rules.describe)]


def _winner(scene: Scene) -> str | None:
    return scene.view["winner"] and f"Winners: {scene.view['winner']}"


def _round_table(scene: Scene, standing: Callable[[int], tuple[str, str]], centre: Content) -> Node:
    """`standing` gives a seat's classes and what is known of it."""
    chairs = []
    for seat, agent in enumerate(scene.names):
        # Clockwise, at even steps of height, so that wide labels never overlap.
        way = (seat + 0.5) / len(scene.names)
        down = 1 - abs(4 * way - 2)
        across = math.copysign(math.sqrt(1 - down**2), 0.5 - way)
        left, top = 0.5 + 0.38 * across, 0.5 + 0.43 * down
        look, known = standing(seat)
        chairs.append(
            el(
                f".chair{look}{flags(moving=seat == scene.mover)}",
                seated(seat, agent, width=26),
                el("small", known),
                style=f"left:{percent(left)};top:{percent(top)}",
                data_move=scene.legal(*(f"{verb} {seat + 1}" for verb in _AIMED_AT_A_SEAT)),
            )
        )
    return el(f".round-table{flags(crowded=len(chairs) > 8)}", el(".felt.stacked", centre), chairs)
