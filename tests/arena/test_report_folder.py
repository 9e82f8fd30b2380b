"""A new report costs neither the old one nor an edit."""

import resource
from pathlib import Path

import pytest

import arena
from arena.reports.paper import figures
from arena.reports.paper.folder import write_folder
from games import InputError
from tests.support import cli

OLD = {"method.tex": b"old method", "stale.csv": b"old table"}
NEW = {"method.tex": b"new method", "large.png": bytes(5000)}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name[0] != "."}


def test_a_write_that_fails_leaves_the_old_report(tmp_path):
    write_folder(OLD, tmp_path)
    before, limits = set(tmp_path.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match="File too large"):
            write_folder(NEW, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (contents(tmp_path), set(tmp_path.iterdir())) == (OLD, before)


@pytest.mark.parametrize("renames", range(4))
def test_after_ctrl_c_at_any_point_another_report_can_be_written(renames, tmp_path, monkeypatch):
    write_folder(OLD, tmp_path)
    left, rename = iter(range(renames)), Path.replace

    def interrupted(file, target):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return rename(file, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Path, "replace", interrupted)
        write_folder(NEW, tmp_path)
    assert contents(tmp_path)["method.tex"] in (OLD["method.tex"], NEW["method.tex"])
    write_folder({"method.tex": b"third"}, tmp_path)
    assert contents(tmp_path) == {"method.tex": b"third"}


def test_an_edited_method_is_not_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "saved", lambda figure, kind: b"")
    run, paper = tmp_path / "run", tmp_path / "paper"
    arena.tournament("kuhn_poker", ["nash", "random"], run, deals=1)
    arena.report(run, out=paper)
    (paper / "method.tex").write_text("In my own words.")
    before = contents(paper)
    arena.tournament("kuhn_poker", ["nash", "random"], run, deals=2)
    refused = cli("report", run, "--out", paper)
    assert (refused.exit_code, "has been edited" in refused.stderr) == (2, True)
    assert contents(paper) == before
    (paper / "method.tex").rename(paper / "mine.tex")
    assert cli("report", run, "--out", paper).exit_code == 0
    assert contents(paper)["runs.csv"] != before["runs.csv"]


def test_an_edited_file_that_the_new_report_lacks_stays(tmp_path):
    write_folder(OLD, tmp_path)
    (tmp_path / "stale.csv").write_bytes(b"mine")
    write_folder(NEW, tmp_path)
    assert contents(tmp_path) == NEW | {"stale.csv": b"mine"}


def test_the_files_of_a_report_that_was_listed_without_digests_are_set_aside(tmp_path):
    for name, content in (OLD | {".report-files": b"method.tex\nstale.csv\n"}).items():
        (tmp_path / name).write_bytes(content)
    (note,) = write_folder(NEW, tmp_path)
    (kept,) = tmp_path.glob("earlier-report-*")
    assert (contents(kept), str(kept) in note) == (OLD, True)
    assert (tmp_path / "method.tex").read_bytes() == NEW["method.tex"]
    assert write_folder(OLD, tmp_path) == []
