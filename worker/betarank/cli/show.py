"""`betarank show`."""

import re
from contextlib import closing

import click

from betarank.cli.options import DATABASE, with_settings
from betarank.cli.output import format_option, limit_option, write
from betarank.errors import BadInput, Failure
from betarank.settings import Settings


@click.command()
@with_settings(*DATABASE)
@click.argument("thread")
@click.option("--parent", metavar="ID", help="Only the replies to this comment; '' for only the top level.")
@limit_option
@format_option
def show(settings: Settings, thread: str, parent: str | None, limit: int | None, form: str) -> None:
    """Print the stored rankings of THREAD: its top level, then each group of replies."""
    from betarank.store.engines import Unavailable
    from betarank.store.queries import Ranked, Reader

    if re.search("[\ud800-\udfff]", thread + (parent or "")):
        raise BadInput("an id must be UTF-8 text")
    try:
        with closing(Reader(settings.database_url)) as reader, reader.snapshot() as snapshot:
            snapshot.check()
            if not (source := snapshot.source(thread, parent or "")):
                raise Failure(f"the database holds no thread {thread!r}")
            if parent is None:
                rows = [row for row in snapshot.thread_rows(thread) if not limit or row.position <= limit]
            else:
                best = snapshot.best(thread, parent, limit or source.total)
                rows = [
                    Ranked(thread, parent or None, at, row.comment, row.up, row.down)
                    for at, row in enumerate(best, 1)
                ]
    except Unavailable as error:
        raise Failure(f"cannot read {error}") from None
    write([{name: [getattr(row, name) for row in rows] for name in Ranked._fields}], form)
    if source.closed:  # On standard error, as programs read the rows.
        click.echo("This thread is closed: it takes no more votes.", err=True)
