"""Conditional requests."""

import pytest

from betarank.state.sql_rows import PINNED
from tests.store.rows import Row, put

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)

ROWS = [Row("a", 2), Row("b", 1), Row("r", parent="a")]
TARGETS = [
    "/threads/t?limit=1&depth=0",
    "/ranking?thread=t&limit=1&method=hot",
    "/rankings?thread=t&thread=absent&limit=1",
    "/comment?thread=t&comment=r",
]


def etag(api, target):
    return api.request(target)[0].headers["ETag"]


def status(api, target, tags):
    return api.request(target, headers={"If-None-Match": tags})[0].status


@pytest.mark.parametrize("target", TARGETS)
def test_a_tag_holds_while_other_threads_change_and_until_its_own_answer_does(api, store, target):
    put(store, ROWS)
    tag = etag(api, target)
    put(store, [Row("a", thread="other"), Row("b", 1, down=1)], totals={("other", ""): 1})
    assert status(api, target, tag) == 304
    for rows, options in [
        ([Row("a", 2, up=1)], {"totals": {}}),
        ([Row("a", 2, up=1, tier=PINNED)], {"totals": {}}),
        ([Row("z")], {"totals": {("t", ""): 3}}),
        ([], {"totals": {("t", ""): 3}, "closed": ["t"]}),
    ]:
        put(store, rows, **options)
        assert status(api, target, tag) == 200
        tag = etag(api, target)


def test_the_forms_of_the_header(api, store):
    put(store, ROWS)
    tag = etag(api, "/threads/t")
    for tags in (tag, tag.removeprefix("W/"), f'"a,b", W/"c" ,{tag}', "*"):
        for method in ("GET", "HEAD"):
            response, body = api.request("/threads/t", method, {"If-None-Match": tags})
            assert (response.status, response.headers["ETag"], body) == (304, tag, b"")
            assert response.headers["Cache-Control"] == "no-cache"
    for tags in ("", '"*"', tag[:-1], tag.strip('W/"'), '"é"'):
        assert status(api, "/threads/t", tags) == 200
    assert api.request("/threads/t", "HEAD")[0].headers["ETag"] == tag
    assert status(api, "/threads/absent", "*") == 404
    assert status(api, "/threads", etag(api, "/threads")) == 304


def test_ids_that_look_like_the_fields_left_out_still_count(api, store):
    tags = set()
    for comment in (',"version":1', ',"version":2', ',"next":"a"', ',"next":"b"'):
        put(store, [Row(comment)], cleared=["t"])
        tags.add(etag(api, "/threads/t"))
    assert len(tags) == 4


def test_only_a_seeded_draw_is_the_same_answer_again(api, store):
    put(store, [Row(f"c{n}") for n in range(30)])
    targets = "/threads/t?method=thompson", "/threads/t?method=thompson&seed=1"
    assert [status(api, target, etag(api, target)) for target in targets] == [200, 304]
