"""Writes the leaderboard and some replays as files that need no server."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, zip_longest
from pathlib import Path
from random import Random
from typing import Any

from arena.analysis.playback import play_back
from arena.analysis.prices import pricer_for
from arena.analysis.trust import trusted_specs
from arena.reports.paper.folder import write_folder
from arena.reports.transfer import ARTEFACT as TRANSFER
from arena.reports.transfer import difference_tables
from arena.standings import leaderboard
from arena.store import Run, open_run
from arena.store.reader import Summary
from arena.store.served_models import served_models
from arena.store.taught import TAUGHT_BY, taught_note
from arena.viewer import address, leaderboard_page, matches_page, replay_page, timeline
from arena.viewer.markup import Node, el, label
from arena.viewer.parts import folded, lineup, notes, section, table, tell_apart
from arena.viewer.place import Place
from arena.viewer.site.private import PublicNames
from arena.viewer.tables import plain
from games import InputError

_HERE = Path(__file__).parent
_ASSETS = {
    "index.html": ["index.html"],
    "site.css": ["site.css", "../style.css", "../boards/style.css"],
    "site.js": ["../tree.js", "site.js"],
}
MOST_REPLAYS = 10_000


def publish(
    run: str | Path, out: str | Path, *, matches: int = 200, trust: Iterable[str] = ()
) -> Path:
    """Write a run's leaderboard and up to so many replays into the folder `out`.

    Returns the page to open. The code of a game that is not built in runs only if `trust` names it.
    """
    if not 0 <= matches <= MOST_REPLAYS:
        raise InputError(f"a site takes from 0 to {MOST_REPLAYS:,} replays")
    files = {
        name: b"\n".join((_HERE / f).read_bytes() for f in own) for name, own in _ASSETS.items()
    }
    named = trusted_specs(trust)
    with open_run(run) as opened:
        public = PublicNames(_names(opened), opened.folder)
        tell_apart(public(list(opened.agents())))
        address.lead_to(None)
        stored = list(opened.summaries())
        chosen = _sample([m for m in stored if any(e.turns for e in m.efforts)], matches)
        pages = {"index": _front(opened, public, chosen, len(stored))}
        for match in chosen:
            pages[match.id] = _replay(opened, public, match.id, match.game in named)
        for name, page in pages.items():
            files[f"page-{name}.js"] = f"loaded({json.dumps([name, public(page)])})\n".encode()
    folder = Path(out).expanduser()
    write_folder(files, folder, "site")
    return folder / "index.html"


def _names(run: Run) -> Iterator[str]:
    """All that a site calls something by, any of which may hold a path or a server."""
    yield from (*run.agents(), *run.games(), *(run.settings().get(TAUGHT_BY) or ()))
    for row in run.artefacts(TRANSFER).get(0, []):
        yield from (row["group"], row["task"])
    for served in served_models(run).values():
        yield from served.get("model", ())


def _sample(matches: list[Summary], size: int) -> list[Summary]:
    """Drawn at random, and as evenly over the games as they allow."""
    by_game = [list(own) for _, own in groupby(matches, lambda match: match.game)]
    drawn = (Random(0).sample(own, min(size, len(own))) for own in by_game)
    chosen = set([m.id for round_ in zip_longest(*drawn) for m in round_ if m][:size])
    return [match for match in matches if match.id in chosen]


def _front(run: Run, public: PublicNames, chosen: list[Summary], stored: int) -> dict[str, Any]:
    board = public(leaderboard(run.folder.resolve()))
    studied = difference_tables(public(run.artefacts(TRANSFER).get(0, [])))
    games = (
        [el("h2", label(game)), leaderboard_page.of_game(game, rows, board["details"][game])]
        for game, rows in board["games"].items()
    )
    about = f"All {stored:,} matches."
    if len(chosen) < stored:
        about = (
            f"{len(chosen):,} of the run's {stored:,} matches, drawn at random within each game "
            "from those that have moves. The ratings rest on the whole run."
        )
    shown = (m._replace(game=public(m.game), table=tuple(public(m.table))) for m in chosen)
    rows = (matches_page.cells(match, stepped=False, is_later=False) for match in shown)
    content = el(
        "",
        notes([*board["notes"], *filter(None, [public(taught_note(run))])]),
        (plain(found.title, found) for found in studied),
        leaderboard_page.across_games(board),
        games,
        section("Replays", table(matches_page.header(stepped=False), rows), about=about),
    )
    return {"title": label(run.folder.resolve().name), "content": _for_site(content)}


def _replay(run: Run, public: PublicNames, match_id: str, is_named: bool) -> dict[str, Any]:
    """The whole truth at each turn. Only a solver's prices are quick enough for all matches."""
    match = run.match(match_id)
    playback, pricer = play_back(match, is_named), pricer_for(match.game, is_named)
    analysis = replay_page.Analysis(
        playback, pricer if playback and pricer and pricer.exact else None
    )
    if playback and analysis.pricer:
        analysis.prices.update(
            {n: analysis.pricer.price(playback, n) for n in range(len(match.turns))}
        )
    game = run.games()[match.game]
    # A failure's text may name a server or a file.
    reason = f"Fault: {match.fault}." if match.fault else match.reason
    shown = replace(match, seats=tuple(public(match.seats)), reason=reason)
    places = [Place(shown, game, at, None) for at in range(len(match.turns) + 1)]
    facts = f"{label(public(match.game))} · deal {match.deal} · {match.outcome}"
    chips = timeline.chips(places[0], analysis.prices, stretch=len(places))
    return {
        "heading": el(".heading", lineup(shown.seats, shown.returns), el("span.muted", facts)),
        "chips": _for_site(chips, match_id),
        "rules": folded("Rules", el("p.rules", game.rules)),
        "frames": [
            [replay_page.board(at, analysis), _for_site(replay_page.panel(at, analysis), match_id)]
            for at in places
        ],
    }


def _for_site(node: Node, match_id: str | None = None) -> Node:
    """Links to replays lead within the site, and the others go, with the hints that name them.

    A site has no list of matches to filter, and all its games are on one page. The links in a
    replay get its `match_id`, since they were drawn from public names, which give another id.
    """
    children = [
        _for_site(child, match_id) if isinstance(child, Node) else child
        for child in node.children
        if not (isinstance(child, Node) and child.attributes.get("class") == "links")
    ]
    if node.tag != "a":
        return node._replace(children=children)
    _, is_replay, query = node.attributes["href"].partition("replay?")
    if not is_replay:
        return el("span", children)
    if match_id:
        query = re.sub(r"(?<=match=)\w+", match_id, query)
    return Node("a", node.attributes | {"href": f"#{query}"}, children)
