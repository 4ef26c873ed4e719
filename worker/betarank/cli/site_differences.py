"""What `verify --against` found, in words."""

import math
import sys
from collections import Counter

import click

from betarank.admin.against.verdicts import History, Shown, Verdict
from betarank.admin.against.watch import Watch
from betarank.cli.output import counted, write_texts
from betarank.cli.terminal import printable, warn

# Differences named on a terminal, which is about a screenful. A file or a pipe gets them all.
TERMINAL_LINES_MAX = 20
# Undecided comments named. A busy site always has some, and they call for no action.
UNDECIDED_LINES_MAX = 5


def report(watch: Watch, has_parents: bool) -> list[str]:
    """Differences go to standard output, and doubts to standard error. Returns the reasons to exit 1."""
    lines_max = TERMINAL_LINES_MAX if sys.stdout and sys.stdout.isatty() else math.inf
    kinds, undecided, in_other_threads = Counter[str](), 0, 0
    for verdict, history in watch.unsettled():
        if verdict is Verdict.UNDECIDED:
            if (undecided := undecided + 1) <= UNDECIDED_LINES_MAX:
                click.echo(f"Undecided: {_line(history)}", err=True)
            continue
        kinds[_kind(history)] += 1
        in_other_threads += not watch.suspects.site_has_thread(history.thread)
        if kinds.total() <= lines_max:
            write_texts([_line(history), "\n"])
    if (differing := kinds.total()) > lines_max:
        click.echo(f"and {differing - lines_max:,} more: send the output to a file to get them all")
    if sys.stdout:
        sys.stdout.flush()

    if not watch.first.site_comments:
        warn("the query gives no rows")
    if watch.first.unvoted:
        warn(
            f"we lack {counted(watch.first.unvoted, 'comment')} with no votes, which is right if only votes "
            "are sent. With a `parent` column in the query, such a comment counts as a difference"
        )
    if in_other_threads:
        warn(
            f"the query leaves out the whole thread of {counted(in_other_threads, 'comment')} that we show. "
            "If it is about some threads only, add --partial"
        )
    if differing and watch.feed_is_silent:
        warn("no record reached the votes topic meanwhile. If the site took votes, see to what sends them")
    if undecided and watch.trouble:
        return [f"cannot tell about {counted(undecided, 'comment')}, as {watch.trouble}"]
    if undecided:
        warn(
            f"{counted(undecided, 'comment')} changed too often to decide: votes on their way could explain "
            "what was seen. Run it again, or at a quieter time"
        )
    if differing:
        by_kind = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        return [f"we differ from the site in {counted(differing, 'comment')}: {by_kind}"]
    compared = "tallies and parents" if has_parents else "tallies"
    but = f", but for {undecided:,} undecided" if undecided else ""
    click.echo(
        f"The site's {compared} agree with ours, in {counted(watch.first.site_comments, 'comment')}{but}."
    )
    return []


def _kind(history: History) -> str:
    ours, site = history.ours[-1], history.site[-1]
    if not ours or not site:
        return "that only we show" if ours else "that we lack"
    return "with another tally" if ours.parent == site.parent else "with another parent"


def _line(history: History) -> str:
    ours, site = history.ours[-1], history.site[-1]
    with_parents = bool(ours and site and ours.parent != site.parent)

    def describe(shown: Shown | None) -> str:
        if not shown:
            return "nothing"
        place = f" under {shown.parent!r}" if shown.parent else " at the top level"
        return f"({shown.up},{shown.down}){place if with_parents else ''}"

    name = f"thread {history.thread!r}, comment {history.comment!r}"
    return printable(f"{name}: the site has {describe(site)}, we show {describe(ours)}")
