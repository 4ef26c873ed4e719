"""examples/site renders real threads from a real worker, and a reader follows its links."""

import json
import math
import sys
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlencode
from xml.etree import ElementTree

from betarank.local.child import LOOPBACK, Child
from tests.integration.site import Worker, eventually
from tests.integration.test_real_votes import stack_exchange
from tests.manual import ROOT
from tests.ports import claim_port
from tests.reference_order import published_order

# Its questions are the top level, and their answers the replies. The data has no text, so that is made up.
THREAD = 'bicycles.meta <i>&"'
SORTS = "best", "new", "old", "controversial", "hot"


class Post(NamedTuple):
    id: str
    parent: str | None
    up: int
    down: int
    time: datetime

    @property
    def created(self):
        return round(self.time.timestamp() * 1000)

    @property
    def text(self):
        return f"<script>{self.id}</script> &amp; é"

    @property
    def facts(self):
        return f"+{self.up} -{self.down}, {self.time.isoformat(' ')[:16]}"


def real_posts(folder):
    """The posts by id, and their events."""
    votes = [(vote["PostId"], vote["VoteTypeId"]) for vote in stack_exchange(folder, "Votes")]
    counts, posts = Counter(votes), {}
    for row in stack_exchange(folder, "Posts"):
        name, time = row["Id"], datetime.fromisoformat(row["CreationDate"]).replace(tzinfo=UTC)
        posts[name] = Post(name, row.get("ParentId"), counts[name, "2"], counts[name, "3"], time)
        assert posts[name].up - posts[name].down == int(row["Score"])
    events = [
        {"type": "comment", "comment": post.id, "created": post.time.isoformat()}
        | ({"parent": post.parent} if post.parent else {})
        for post in posts.values()
    ]
    sides = {"2": 1, "3": -1}
    events += [
        {"comment": post, "vote": sides[kind]} for post, kind in votes if post in posts and kind in sides
    ]
    return posts, [event | {"thread": THREAD} for event in events]


def in_order(posts, sort):
    """By the formulas in docs/reading.md."""
    if sort == "best":
        by_id = {post.id: post for post in posts}
        tallies = {post.id: (post.up, post.down) for post in posts}
        return [by_id[name] for name in published_order(tallies, {post.id: post.created for post in posts})]

    def place(post):
        up, down, net = post.up, post.down, post.up - post.down
        weight = up + down if up else -down
        higher_first = {
            "new": [post.created],
            "old": [],
            "controversial": [(up + down) ** (min(up, down) / max(up, down)) if up and down else 0, weight],
            "hot": [math.copysign(math.log10(max(abs(net), 1)), net) + post.created / 45_000_000, weight],
        }[sort]
        return [-value for value in higher_first], post.created, post.id

    return sorted(posts, key=place)


class Example(Worker):
    def __init__(self, site, worker, texts):
        port, file = claim_port(), site.folder / "texts.json"
        self.http = f"{LOOPBACK}:{port}"
        file.write_text(json.dumps(texts))
        flags = [f"--api=http://{worker.http}", f"--port={port}", f"--texts={file}"]
        Child.__init__(
            self, [sys.executable, ROOT / "examples/site/server.py", *flags], site.folder / "site.log"
        )
        site.callback(self.crash)
        eventually(lambda: self.get("/")[0] == 200)

    def open(self, target, expect=200):
        status, html = self.get(target)
        assert status == expect, html
        return ElementTree.fromstring(html[html.index("<main>") :])

    def follow(self, element, text):
        (target,) = (link.get("href") for link in element.iter("a") if link.text == text)
        return self.open(target)

    def items(self, element):
        """A list's items, over all its pages."""
        for item in element.findall("ul/li"):
            yield from [item] if item.find("article") is not None else self.items(self.follow(item, "more"))


def shown(items):
    return [(item.findtext("article/p"), item.findtext("article/small")) for item in items]


def test_a_real_thread_with_its_sort_menu_paging_replies_and_permalinks(sqlite_site, data):
    site, (posts, events) = sqlite_site, real_posts(data / "stackexchange" / "bicycles.meta")
    groups = {}
    for post in posts.values():
        groups.setdefault(post.parent, []).append(post)
    busiest = max(filter(None, groups), key=lambda question: len(groups[question]))
    site.send(events)
    worker = site.worker()
    votes = sum(post.up + post.down for post in posts.values())
    stored = "select count(*), sum(up + down) from betarank_comments"
    eventually(lambda: site.query(stored) == [(len(posts), votes)])
    example = Example(site, worker, {THREAD: {post.id: post.text for post in posts.values()}})

    front = example.open("/")
    assert front.findtext("ul/li/article/p") == in_order(groups[None], "best")[0].text
    first_page = example.follow(front, THREAD)
    assert [each.text for each in first_page.find("nav")] == list(SORTS)
    for sort in SORTS:
        page = first_page if sort == "best" else example.follow(first_page.find("nav"), sort)
        assert len(page.findall("ul/li/article")) == 20
        questions, items = in_order(groups[None], sort), list(example.items(page))
        assert shown(items) == [(post.text, post.facts) for post in questions], sort
        for position, (question, item) in enumerate(zip(questions, items, strict=True), 1):
            answers, replies = in_order(groups.get(question.id, []), sort), list(example.items(item))
            assert shown(replies) == [(post.text, post.facts) for post in answers], sort
            if question.id == busiest:
                assert shown(example.follow(replies[7], "link").findall("ol/li")) == [
                    (question.text, f"{question.facts}, {position} of {len(questions)}"),
                    (answers[7].text, f"{answers[7].facts}, 8 of {len(answers)}"),
                ]

    site.send(
        [
            {"type": "comment", "thread": THREAD, "comment": busiest, "status": "hidden"},
            {"type": "thread", "thread": THREAD, "status": "closed"},
        ]
    )
    permalink = "/comment?" + urlencode({"thread": THREAD, "comment": groups[busiest][0].id})
    eventually(lambda: example.open(permalink).findtext("p") == "This thread is closed.")
    assert shown(example.open(permalink).findall("ol/li"))[0] == ("[removed]", None)
    assert "'<b>'" in example.open("/thread?thread=%3Cb%3E", 404).findtext("p")
    assert "cursor" in example.open(f"/thread?{urlencode({'thread': THREAD})}&cursor=x", 400).findtext("p")
    worker.stop()
    example.open("/", 503)
