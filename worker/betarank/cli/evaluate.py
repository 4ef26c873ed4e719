"""`betarank evaluate`."""

from typing import TYPE_CHECKING, Any

import click

from betarank.cli.options import as_text, parse_flag, with_settings
from betarank.cli.output import Block, counted, format_option, write, write_summarised, write_texts
from betarank.cli.rank import confidence_option
from betarank.cli.reading import Source, with_source
from betarank.order.methods import METHODS, Method
from betarank.settings import Settings

if TYPE_CHECKING:
    from betarank.files.intervals import Jackknife, Standing

# Tried beside the setting's own: the flat prior, a firmer one, a hopeful one and a wary one.
USUAL_PRIORS = ((1, 1), (4, 4), (4, 1), (1, 4))
# Methods named in one sentence. The table has the rest.
_NAMED_MAX = 5


@click.command()
@with_settings("prior", own_flags=["prior"])
@with_source(alone=True)
@click.option(
    "--prior",
    "priors",
    multiple=True,
    metavar="A,B",
    help="The Beta prior. Give several to compare them.  [default: 1,1; and three more for pairwise]",
)
@click.option(
    "--early",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.5,
    show_default=True,
    metavar="SHARE",
    help="How much of each thread's votes to rank on.",
)
@confidence_option
@click.option("--seed", type=int, default=0, show_default=True, help="For thompson.")
@format_option
def evaluate(
    settings: Settings,
    source: Source,
    priors: tuple[str, ...],
    early: float,
    confidence: float,
    seed: int,
    form: str,
) -> None:
    """Rank on the early votes in FILE, and score each method by the share of pairs of comments that it puts
    in the order of their later votes. Say which differences are more than chance.
    """
    chosen = dict.fromkeys(parse_flag("prior", text) for text in priors) or [settings.prior]
    methods = [Method(name, prior, confidence, seed) for prior in chosen for name in METHODS]
    other_priors = () if priors else dict.fromkeys([settings.prior, *USUAL_PRIORS])
    pairwise = [Method("pairwise", prior, confidence, seed) for prior in other_priors]

    from betarank.files.evaluation import count_pairs
    from betarank.files.intervals import Jackknife

    jackknife = Jackknife(
        count_pairs(list(source.chunks("Reading")), dict.fromkeys(methods + pairwise), early)
    )
    standings = jackknife.standings(methods)
    labels = ["method", "prior"] if len(chosen) > 1 else ["method"]
    summary = _basis(jackknife)
    if jackknife.has_enough:
        summary += _verdict("Of the methods", standings, labels)
    tables = [_block(standings, labels, jackknife.pairs)]
    if pairwise and jackknife.has_enough:
        by_prior = jackknife.standings(pairwise)
        summary += _verdict("Of the priors for pairwise", by_prior, ["prior"])
        if form == "table":  # Programs expect one row for each method.
            tables.append(_block(by_prior, ["method", "prior"], jackknife.pairs))
    write_summarised(summary, tables[:1], form)
    for table in tables[1:]:
        write_texts(["\n"])
        write([table], form)


def _basis(jackknife: "Jackknife") -> str:
    pairs = f"{counted(jackknife.pairs, 'pair')} of comments"
    if not jackknife.has_enough:
        return f"These votes can't tell the methods apart: {pairs}, among too few comments.\n"
    units = counted(jackknife.units, "thread" if jackknife.by_thread else "comment")
    why = "" if jackknife.by_thread else ", as too few threads hold most pairs"
    return f"{pairs}. The 95% intervals come from resampling {units}{why}.\n"


def _verdict(among: str, standings: list["Standing"], labels: list[str]) -> str:
    def names(some: list["Standing"], last_word: str) -> str:
        words = [" ".join(_label(each, label) for label in labels) for each in some]
        if len(words) > _NAMED_MAX:
            words[_NAMED_MAX - 1 :] = [f"{len(words) - _NAMED_MAX + 1} others"]
        comma = "; " if "prior" in labels else ", "
        return f" {last_word} ".join(filter(None, [comma.join(words[:-1]), words[-1]]))

    best, others = names(standings[:1], ""), standings[1:]
    worse, level = [each for each in others if each.is_worse], [each for each in others if not each.is_worse]
    if not worse:
        return f"{among}, these votes can't tell any from the highest, {best}.\n"
    if not level:
        return f"{among}, {best} is better than all the others.\n"
    return (
        f"{among}, {best} scores highest, but these votes can't tell it from {names(level, 'or')}.\n"
        f"  It is better than {names(worse, 'and')}.\n"
    )


def _label(standing: "Standing", label: str) -> str:
    return standing.method.name if label == "method" else as_text(standing.method.prior)


def _block(standings: list["Standing"], labels: list[str], pairs: int) -> Block:
    block: dict[str, list[Any]] = {label: [_label(each, label) for each in standings] for label in labels}
    block["agreed"], block["pairs"] = [each.agreed for each in standings], [pairs] * len(standings)
    shares = zip(*((*each.score, *each.behind) for each in standings), strict=True)
    for name, column in zip(
        ("percent", "low", "high", "behind", "behind_low", "behind_high"), shares, strict=True
    ):
        block[name] = [round(100 * float(share), 2) for share in column]
    block["verdict"] = ["highest", *("worse" if each.is_worse else "can't tell" for each in standings[1:])]
    return block
