"""A forum's database, with the tables of examples/debezium, real votes, and users who keep changing it."""

import random
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime

import psycopg

from tests.integration.test_real_votes import rows_of, stack_exchange
from tests.manual import ROOT
from tests.reference_order import published_order

EXAMPLE = ROOT / "examples/debezium"
POLIS = ("15-per-hour-seattle", "brexit-consensus", "canadian-electoral-reform", "scoop-hivemind.freshwater")
STACK_EXCHANGE = "bicycles.meta"
# Between two actions. The forum must be busy, but leave the cores to the servers.
PAUSE_S = 0.01


def _one(table, condition="true"):
    """A row that the action's seed picks, if any meets the condition. Row 0 is left to the test."""
    first = f"(select %(place)s * max(id) from {table} where {condition})::bigint"
    return f"(select min(id) from {table} where id > 0 and id >= {first} and {condition})"


def _set(table, change, condition="true"):
    return f"update {table} set {change} where id = {_one(table, condition)}"


def _delete(table, condition="true"):
    """The row is kept aside, to be restored. What refers to it is deleted for good."""
    return f"""with gone as (delete from {table} where id = {_one(table, condition)} returning *)
        insert into trash.{table} select * from gone"""


def _restore(table, condition="true"):
    trash = f"trash.{table}"
    return f"""with back as (delete from {trash} where id = {_one(trash, condition)} returning *)
        insert into {table} select * from back"""


# Each action's weight and statement. It has happened if the statement has written a row.
ACTIONS = {
    "vote": (
        12,
        f"""insert into comment_votes (comment_id, person_id, score)
        select {_one("comments")}, id, %(score)s from people where id = %(person)s on conflict do nothing""",
    ),
    "change a vote": (6, _set("comment_votes", "score = -score")),
    "withdraw a vote": (6, f"delete from comment_votes where id = {_one('comment_votes')}"),
    "ban": (2, _set("people", "banned = true", "not banned")),
    "unban": (1, _set("people", "banned = false", "banned")),
    "close an account": (1, f"delete from people where id = {_one('people')}"),
    "reply": (
        2,
        f"""insert into comments (id, post_id, parent_id)
        select nextval('new_comments'), post_id, id from comments where id = {_one("comments")}""",
    ),
    "pin or unpin": (1, _set("comments", "distinguished = not distinguished")),
    "mark a comment deleted": (2, _set("comments", "deleted_at = now()", "deleted_at is null")),
    "unmark a comment": (1, _set("comments", "deleted_at = null", "deleted_at is not null")),
    "remove a comment": (2, _set("comments", "removed = true", "not removed")),
    "approve a comment": (1, _set("comments", "removed = false", "removed")),
    "delete a comment's row": (2, _delete("comments")),
    "restore a comment's row": (
        1,
        _restore(
            "comments",
            "post_id in (select id from posts) and coalesce(parent_id, 0) in (select id from comments)",
        ),
    ),
    "remove a post": (1, _set("posts", "removed = true", "not removed")),
    "approve a post": (1, _set("posts", "removed = false", "removed")),
    # The large posts stay, as most votes would go with them.
    "delete a post's row": (
        1,
        _delete("posts", "id not in (select post_id from comments group by post_id having count(*) > 30)"),
    ),
    "restore a post's row": (1, _restore("posts")),
}


class Forum:
    """Fills an empty database. `done` counts the users' actions."""

    def __init__(self, url, data):
        self.url, self.done = url, Counter()
        tables = {"people": [(0,)], "posts": [(0,)], "comments": [], "comment_votes": []}
        _add_stack_exchange(tables, data / "stackexchange" / STACK_EXCHANGE)
        for name in POLIS:
            _add_polis(tables, data / "polis" / name)
        self._people = len(tables["people"])
        # Person 0 upvotes comment 0 of post 0. No action touches these rows.
        tables["comments"].append((0, 0, None, datetime.now(UTC), False))
        tables["comment_votes"].append((0, 0, 0, 1, datetime.now(UTC)))
        columns = {"people": "id", "posts": "id", "comments": "id, post_id, parent_id, created_at, removed"}
        columns["comment_votes"] = "id, comment_id, person_id, score, voted_at"
        with psycopg.connect(url) as database:
            database.execute((EXAMPLE / "tables.sql").read_text())
            for table, rows in tables.items():
                with database.cursor().copy(f"copy {table} ({columns[table]}) from stdin") as copy:
                    for row in rows:
                        copy.write_row(row)
            database.execute(f"""
                alter table comment_votes alter id restart with {len(tables["comment_votes"])};
                create sequence new_comments start {len(tables["comments"])};
                create index on comment_votes (person_id);
                create schema trash
                    create table posts (like public.posts)
                    create table comments (like public.comments);
                analyze""")

    def query(self, sql):
        """Run a statement and return its rows, if it has any."""
        with psycopg.connect(self.url) as database:
            cursor = database.execute(sql)
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def in_use(self, seed):
        """Users act until the block is left."""
        closing, failures = threading.Event(), []

        def act():
            draw, weights = random.Random(seed), [weight for weight, _ in ACTIONS.values()]
            try:
                with psycopg.connect(self.url, autocommit=True) as database:
                    while not closing.is_set():
                        (name,) = draw.choices(list(ACTIONS), weights)
                        values = {"place": draw.random(), "score": draw.choice([1, 1, -1])}
                        values["person"] = draw.randrange(1, self._people)
                        self.done[name] += database.execute(ACTIONS[name][1], values).rowcount
                        time.sleep(PAUSE_S)
            except psycopg.Error as error:
                failures.append(error)

        users = threading.Thread(target=act)
        users.start()
        try:
            yield
        finally:
            closing.set()
            users.join()
            if failures:
                raise failures[0]

    def rankings(self):
        """{(thread, parent): [(comment, up, down), ...]}, best first, from the tables alone."""
        groups = defaultdict(list)
        for thread, parent, *row in self.query("""
            select post_id::text, parent_id::text, c.id::text, coalesce(up, 0), coalesce(down, 0),
                distinguished, floor(1000 * extract(epoch from created_at))
            from comments c left join (
                select comment_id, sum((score > 0)::int) as up, sum((score < 0)::int) as down
                from comment_votes where person_id not in (select id from people where banned)
                group by comment_id
            ) votes on comment_id = c.id
            where deleted_at is null and not removed
                and post_id in (select id from posts where not (deleted or removed))"""):
            groups[thread, parent].append(row)
        return {group: list(_best_first(rows)) for group, rows in groups.items()}


def _best_first(rows):
    created = {comment: time for comment, *_, time in rows}
    for wanted in (True, False):
        tallies = {comment: (up, down) for comment, up, down, pinned, _ in rows if pinned == wanted}
        yield from ((comment, *tallies[comment]) for comment in published_order(tallies, created))


def _add(rows, *row):
    """Add a row under the next id, from 1, and return that id."""
    key = rows[-1][0] + 1 if rows else 1
    rows.append((key, *row))
    return key


def _add_stack_exchange(tables, folder):
    """A question is a post and its first comment, and the answers reply to that. Voters are made up."""
    posts, comments = {}, {}
    for row in sorted(stack_exchange(folder, "Posts"), key=lambda row: row["PostTypeId"]):
        created = datetime.fromisoformat(row["CreationDate"]).replace(tzinfo=UTC)
        question = row.get("ParentId", row["Id"])
        if question not in posts:
            posts[question] = _add(tables["posts"])
        comments[row["Id"]] = _add(
            tables["comments"], posts[question], comments.get(question), created, False
        )
    voters, cast = [], Counter()
    for row in stack_exchange(folder, "Votes"):
        score, comment = {"2": 1, "3": -1}.get(row["VoteTypeId"]), comments.get(row["PostId"])
        if score and comment:
            if cast[comment] == len(voters):
                voters.append(_add(tables["people"]))
            day = datetime.fromisoformat(row["CreationDate"]).replace(tzinfo=UTC)
            _add(tables["comment_votes"], comment, voters[cast[comment]], score, day)
            cast[comment] += 1


def _add_polis(tables, folder):
    """A conversation is a post. The table holds each voter's last vote, unless that was a pass."""

    def time_of(row):
        return datetime.fromtimestamp(int(row["timestamp"]) / 1000, UTC)

    post = _add(tables["posts"])
    comments = {
        row["comment-id"]: _add(tables["comments"], post, None, time_of(row), row["moderated"] == "-1")
        for row in rows_of(folder / "comments.csv")
    }
    last = {
        (row["comment-id"], row["voter-id"]): row
        for row in sorted(rows_of(folder / "votes.csv"), key=time_of)
    }
    people = defaultdict(lambda: _add(tables["people"]))
    for (comment, voter), row in last.items():
        if score := int(row["vote"]):
            _add(tables["comment_votes"], comments[comment], people[voter], score, time_of(row))
