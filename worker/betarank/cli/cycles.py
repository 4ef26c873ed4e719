"""`betarank cycles`."""

import click

from betarank.cli.numbers import tally_text


@click.command()
@click.option("--max-votes", type=int, metavar="N", default=100, show_default=True, help="Votes in a tally.")
def cycles(max_votes: int) -> None:
    """Search all tallies up to a size for three that beat each other in a circle.

    Each line is a cycle, confirmed with exact fractions, and the chances of its three wins.
    """
    from betarank.beta.cycles import find_cycles, links
    from betarank.beta.tails import exact_chance

    found = find_cycles(max_votes)
    for cycle in found:
        chances = "  ".join(f"{float(exact_chance(*a, *b)):.12f}" for a, b in links(cycle))
        click.echo(f"{' > '.join(map(tally_text, (*cycle, cycle[0])))}   {chances}")
    click.echo(f"{len(found) or 'No'} cycles of three among tallies of at most {max_votes} votes.")
