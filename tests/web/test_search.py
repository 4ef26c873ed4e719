"""Finding threads."""

from betarank.state.sql_rows import REMOVED
from betarank.web import search
from tests.store.rows import Row, put
from tests.web.work import cost


def found(api, **parameters):
    return [thread["thread"] for thread in api.get("/threads", **parameters)["threads"]]


def test_threads_are_found_by_the_start_of_their_id(api, store):
    names = ["B", "a", "a%", "a_", "ab", "a\U0010ffffz", "b"]
    put(store, [*(Row("c", thread=name) for name in names), Row("r", thread="a", parent="c")])
    assert [found(api, start=start) for start in ("", "a", "a%", "z")] == [names, names[1:-1], ["a%"], []]
    assert api.get("/threads", limit=1) == {
        "threads": [{"thread": "B", "total": 1}],
        "more": True,
        "next": "B",
    }
    assert [api.get("/threads", start="a", limit=limit)["more"] for limit in (4, 5)] == [True, False]
    assert found(api, start="a", after="a%") == names[3:-1]


def test_any_literal_part_finds_a_thread_in_any_case(api, store):
    names = ["100%", "One", "The Kitchen", "a_b", "axb", "back\\slash", "phone", "straße", "ÉTÉ", "ΟΔΟΣ"]
    put(store, [*(Row("c", thread=name) for name in names), Row("c", thread="gone", tier=REMOVED)])
    for part, expected in {
        "kitchen": ["The Kitchen"],
        "One": ["One", "phone"],
        "%": ["100%"],
        "a_b": ["a_b"],
        "\\": ["back\\slash"],
        ".*": [],
        "été": ["ÉTÉ"],
        "STRASSE": ["straße"],
        "οδος": ["ΟΔΟΣ"],
    }.items():
        assert found(api, contains=part) == expected
    assert found(api, contains="one", start="p") == ["phone"]


def test_a_search_that_stops_short_says_so_and_can_go_on(api, store, monkeypatch):
    monkeypatch.setattr(search, "SEARCHED_MAX", 25)
    names = [f"t{n:03}" for n in range(200)]
    replies = [Row(f"r{n}", thread=name, parent=f"p{n}") for name in names[7::50] for n in range(40)]
    put(store, [*(Row("c", thread=name) for name in names), *replies])
    answers = [api.get("/threads", contains="07", limit=3)]
    while answers[-1]["more"]:
        answers.append(api.get("/threads", contains="07", limit=3, after=answers[-1]["next"]))
    pages = [[thread["thread"] for thread in answer["threads"]] for answer in answers]
    assert [name for page in pages for name in page] == [name for name in names if "07" in name]
    assert [] in pages[:-1]


def test_ten_times_as_many_threads_cost_a_search_no_more(api, store, monkeypatch):
    monkeypatch.setattr(search, "SEARCHED_MAX", 200)
    costs = []
    for size in (500, 5000):
        put(store, [Row("c", thread=str(n)) for n in range(size)])
        costs.append(cost(api, "/threads", contains="absent"))
    assert 0 < costs[1] <= 1.2 * costs[0]
