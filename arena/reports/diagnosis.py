"""A diagnosis as tables of text, which the terminal and the viewer both show."""

from collections.abc import Iterator
from typing import Any

from arena.reports.boards import Row, TextTable

ARTEFACT = "diagnosis"
MANY_FORFEITS = 0.1

_TITLES = {
    "unaided": "Nothing",
    "hidden_state": "The hidden state",
    "look_ahead": "A one-move look-ahead",
    "move_values": "The moves' values",
    "wins": "Takes a win that is one move away",
    "threats": "Parries a threat",
    "prediction": "Predicts the other's next move",
    "repeat": "The same move on a repeat",
    "reworded": "The same move under a reworded prompt",
    "reordered": "The same move in another order",
    "first_listed": "Takes the first listed move",
}
_FINDINGS = {
    "forfeits": "It often gives no legal move, and forfeits.",
    "first_listed": "It favours the first listed move.",
    "reordered": "Its move depends on the order in which the moves are listed.",
    "reworded": "Its move depends on the prompt's wording.",
    "wins": "It misses wins that are one move away.",
    "threats": "It is blind to threats: it leaves the opponent a win in one move.",
    "prediction": "It does not foresee the other's move.",
    "hidden_state": "It gains from seeing the hidden state, as even a perfect player may.",
    "look_ahead": "It gains from a look-ahead, so it does not see one move ahead by itself.",
    "move_values": "It gains from the moves' values, so it misjudges moves by itself.",
}
_SUBJECTS = {
    "forfeits": "its forfeits",
    "first_listed": "a taste for the first listed move",
    "reordered": "the order of the moves",
    "reworded": "the prompt's wording",
    "wins": "the wins that it takes",
    "threats": "the threats that it parries",
    "prediction": "its predictions",
    "hidden_state": "the gain from the hidden state",
    "look_ahead": "the gain from a look-ahead",
    "move_values": "the gain from the moves' values",
}
_NO_FINDING = "No weakness is shown. More deals may show one."
_UNFINISHED = "It is not finished: the figures rest on what has been played."


def diagnosis_tables(diagnosis: dict[str, Any]) -> Iterator[TextTable]:
    yield findings_table(diagnosis)
    yield from (table for table, _ in measure_tables(diagnosis).values())
    if notes := diagnosis_notes(diagnosis):
        yield TextTable("Notes", notes=notes)


def findings_table(diagnosis: dict[str, Any]) -> TextTable:
    against = f" with {diagnosis['opponent']}" if diagnosis["opponent"] else ""
    title = f"{diagnosis['agent']} in {diagnosis['game']}{against}, {diagnosis['deals']:,} deals"
    lines = [_FINDINGS[key] for key in diagnosis["findings"]]
    # An earlier release stored no such list.
    if open_keys := diagnosis.get("inconclusive") or lacking_evidence(diagnosis):
        subjects = "; ".join(_SUBJECTS[key] for key in open_keys)
        lines.append(f"There is too little evidence to judge: {subjects}.")
    if diagnosis["shortfall"]:
        lines.append(_UNFINISHED)
    return TextTable(title, notes=lines or [_NO_FINDING])


def lacking_evidence(diagnosis: dict[str, Any]) -> list[str]:
    """The findings that apply but could not have shown, for want of deals or of legal moves."""
    returns, shares = diagnosis["returns"], diagnosis["skills"] | diagnosis["consistency"]
    measured = {key for key, row in shares.items() if row["share_interval"]}
    for key, row in returns.items():
        if key == "unaided" and row["mean_return_interval"]:
            measured.add("forfeits")
        elif row["gain_interval"] and row["forfeit_rate"] <= MANY_FORFEITS:
            measured.add(key)
    # Whether it ever has a win to take or a threat to parry depends on its opponent.
    settled = {*measured, *diagnosis["findings"], *diagnosis["left_out"], "wins", "threats"}
    return [key for key in _FINDINGS if key not in settled]


def measure_tables(diagnosis: dict[str, Any]) -> dict[str, tuple[TextTable, str]]:
    """A table for each part of a diagnosis that has rows, with the key of its main column."""
    tables = {}
    if returns := diagnosis["returns"]:
        header = ["Given", "Matches", "Forfeits", "Return [95%]", "Gain [95%]"]
        cells = [_return_cells(key, row) for key, row in returns.items()]
        tables["returns"] = TextTable("What an oracle adds", header, cells), "gain"
    for part in ("skills", "consistency"):
        if rows := diagnosis[part]:
            header = ["Measure", "Positions", "Share [95%]", "Compared with", "Difference [95%]"]
            cells = [_share_cells(key, row) for key, row in rows.items()]
            tables[part] = TextTable(part.capitalize(), header, cells), "difference"
    return tables


def diagnosis_notes(diagnosis: dict[str, Any]) -> list[str]:
    left_out = diagnosis["left_out"].items()
    notes = [f"{_TITLES[key]}: not measured, since {why}." for key, why in left_out]
    if diagnosis["tokens"]:
        notes.append(f"It used {diagnosis['tokens']:,} tokens, and cost {diagnosis['cost']:.4f}.")
    return [*diagnosis["notes"], *notes]


def _return_cells(key: str, row: Row) -> list[str]:
    figures = [_cell(row, "mean_return", "+z.2f"), _cell(row, "gain", "+z.2f")]
    return [_TITLES[key], f"{row['cases']:,}", f"{row['forfeit_rate']:.0%}", *figures]


def _share_cells(key: str, row: Row) -> list[str]:
    source = "on a repeat" if key in ("reworded", "reordered") else "by chance"
    reference = f"{row['reference']:.0%} {source}"
    share, difference = _cell(row, "share", ".0%"), _cell(row, "difference", "+z.0%")
    return [_TITLES[key], f"{row['cases']:,}", share, reference, difference]


def _cell(row: Row, key: str, style: str) -> str:
    if row[key] is None:
        return ""
    interval = row[f"{key}_interval"]
    bounds = f" [{interval[0]:{style}}, {interval[1]:{style}}]" if interval else ""
    return f"{row[key]:{style}}{bounds}"
