"""A key for a comment or a group."""

from betarank.columns.texts import Texts


def pair_keys(first: Texts, second: Texts) -> list[str]:
    """One text for each pair of ids, which sorts as the pair does: ids hold no control character."""
    return list(map("\n".join, zip(first.strings(), second.strings(), strict=True)))
