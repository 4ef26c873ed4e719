"""The manual's links lead somewhere, and its examples do what it says."""

import re
import shlex

import pytest
from click.testing import CliRunner

from betarank.cli import main
from betarank.columns.texts import Texts
from betarank.events.decode import decode
from betarank.events.rejects import Reason
from tests.manual import PAGES, ROOT, blocks, commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("session", blocks("console"), ids=lambda session: session.partition("\n")[0])
def test_a_command_prints_what_the_manual_shows(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "post.csv").write_text(blocks("csv", [ROOT / "docs/commands.md"])[0])
    line, _, shown = session.partition("\n")
    assert CliRunner().invoke(main, shlex.split(line)[2:]).stdout == shown


@pytest.mark.parametrize("arguments", commands(), ids=" ".join)
def test_every_command_in_the_manual_has_the_flags_that_it_uses(arguments):
    command = main.get_command(None, arguments[0])
    flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    assert {word for word in arguments if word.startswith("--")} <= flags


def test_the_example_events_are_valid_and_every_reason_is_listed():
    page = ROOT / "docs/events.md"
    batch, rejects = decode(Texts.of(blocks("json", [page])[0].splitlines()))
    assert (set(batch.kind.tolist()), rejects) == (set(range(6)), [])
    assert all(f"| `{reason}` |" in page.read_text() for reason in Reason)
