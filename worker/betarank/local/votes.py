"""Made-up threads: comments of hidden quality, and readers who vote on them."""

import itertools
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from betarank.events.types import Comment, Vote

_THREADS = {
    "best-first-language": (
        "Python, for the libraries; Whichever your friends use; C, to see the machine; Spreadsheets count; "
        "Scratch, at any age; JavaScript is already installed; Scheme and a good book; SQL pays the rent; "
        "Start with a project; Assembly builds character; It hardly matters; Logo had it right"
    ),
    "one-kitchen-tip": (
        "Sharpen the knife; Salt earlier; Read the recipe first; Weigh the flour; Save some pasta water; "
        "Wash up as you go; More garlic; Buy a thermometer; Rest the dough; Microwave everything; "
        "Do not crowd the pan; Finish with lemon"
    ),
    "why-is-the-build-slow": (
        "Measure before guessing; The cache never hits; Too many dependencies; It is always DNS; "
        "Tests that sleep; Buy a faster machine; The linker; Rewrite it all; The virus scanner; "
        "One huge header; Cloning the whole history; Works for me"
    ),
}
_REPLIES = ("Agreed", "Source?", "It depends", "Tried it", "Not always", "Well put")
# Top-level comments at the start, and at most: the page shows ten.
_HEAD_START, _SHOWN_MAX = 7, 10
_STEPS_BETWEEN_COMMENTS = 50
_VOTES_EACH_STEP = 2
# Seconds between the comments that a small thread has at the start.
_PAST_SECONDS_APART = 1800

# One thread is large enough to need paging: it has a comment for each title with each name.
_LARGE_THREAD = "name-the-office-cat"
_TITLES = "Admiral Agent Baron Captain Chef Count Doctor Duchess Judge Lady Little Major Old Professor Sir"
_NAMES = (
    "Backlog Biscuit Boolean Cache Cookie Cursor Daemon Kernel Lambda Mittens Mutex Noodle Null Packet Pixel "
    "Semicolon Socket Sudo Waffle Whiskers"
)
# Its history at the start: the seconds over which its comments were posted, which is long enough to matter to
# the method `hot`, and the number of votes that they have had.
_LARGE_PAST_SECONDS, _LARGE_PAST_VOTES = 3 * 86_400, 3000


@dataclass
class _Remark:
    """A comment, with the chance that a vote on it is up, and its weight in drawing votes."""

    id: str
    approval: float
    attention: float


def first_thread() -> str:
    return min(_THREADS)


def steps(seed: int | None = None, clock: Callable[[], float] = time.time) -> Iterator[list[Vote | Comment]]:
    """Events without end, a few for each thread at a time. The first step has the threads' history."""
    rng = random.Random(seed)
    threads = [_small_thread(name, remarks.split("; "), rng, clock) for name, remarks in _THREADS.items()]
    for events in zip(*threads, _large_thread(rng, clock()), strict=True):
        yield list(itertools.chain(*events))


def _small_thread(
    thread: str, texts: list[str], rng: random.Random, clock: Callable[[], float]
) -> Iterator[list[Vote | Comment]]:
    """Comments keep coming and the oldest go, so that there are always some with few votes."""
    shown: list[list[_Remark]] = []  # Each comment with its replies.

    def post(number: int, seconds_ago: int = 0) -> Iterator[Comment]:
        lap, place = divmod(number, len(texts))
        parent = texts[place] + (f" ({lap + 1})" if lap else "")
        replies = [f"{text} #{number + 1}" for text in rng.sample(_REPLIES, rng.choice([0, 0, 2, 3]))]
        attention = rng.choice([1, 2, 8])
        shown.append([_Remark(parent, rng.betavariate(5, 2), attention)])
        shown[-1] += [_Remark(reply, rng.betavariate(3, 2), attention / 5) for reply in replies]
        created = _ms(clock() - seconds_ago)
        yield Comment(thread, parent, created=created)
        for later, reply in enumerate(replies, 1):
            yield Comment(thread, reply, parent, created=created + later)

    def votes(count: int) -> Iterator[Vote]:
        return _votes(thread, list(itertools.chain(*shown)), count, rng)

    events: list[Vote | Comment] = []
    for number in range(_HEAD_START):
        events += [*post(number, (_HEAD_START - number) * _PAST_SECONDS_APART), *votes(20)]
    for number in itertools.count(_HEAD_START):
        events += post(number)
        if len(shown) > _SHOWN_MAX:
            events += [Comment(thread, remark.id, status="deleted") for remark in shown.pop(0)]
        for _ in range(_STEPS_BETWEEN_COMMENTS):
            yield [*events, *votes(_VOTES_EACH_STEP)]
            events = []


def _large_thread(rng: random.Random, now: float) -> Iterator[list[Vote | Comment]]:
    """All its comments are there from the start, and a few get most of the votes."""
    names = map(" ".join, itertools.product(_TITLES.split(), _NAMES.split()))
    remarks = [_Remark(name, rng.betavariate(3, 2), rng.lognormvariate(0, 1.2)) for name in names]
    comments = [
        Comment(_LARGE_THREAD, remark.id, created=_ms(now - rng.uniform(0, _LARGE_PAST_SECONDS)))
        for remark in remarks
    ]
    yield [*comments, *_votes(_LARGE_THREAD, remarks, _LARGE_PAST_VOTES, rng)]
    while True:
        yield [*_votes(_LARGE_THREAD, remarks, _VOTES_EACH_STEP, rng)]


def _votes(thread: str, remarks: list[_Remark], count: int, rng: random.Random) -> Iterator[Vote]:
    for remark in rng.choices(remarks, [remark.attention for remark in remarks], k=count):
        yield Vote(thread, remark.id, 1 if rng.random() < remark.approval else -1)


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
