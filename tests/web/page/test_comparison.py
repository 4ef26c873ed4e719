"""The column by another method, and the lines that lead to it."""

from itertools import count

from playwright.sync_api import expect

from betarank.web import budget
from tests.store.rows import Row, put
from tests.web.page.tab import TOP, expect_top, ladder, names, row, update

# The most pixels by which a line misses the middle of a comment's row in either column.
MISS = f"""() => {{
  const canvas = document.getElementById("links");
  const middles = (selector) => new Map([...document.querySelectorAll(selector)].map((row) => {{
    const {{ top, height }} = row.getBoundingClientRect();
    return [row.querySelector(".id").textContent, top + height / 2 - canvas.getBoundingClientRect().top];
  }}));
  const [left, right] = [middles("{TOP}"), middles("#beside .row")];
  const miss = (path, id) => Math.abs(path.getPointAtLength(0).y - left.get(id))
    + Math.abs(path.getPointAtLength(path.getTotalLength()).y - right.get(id));
  const least = (id) => Math.min(...[...canvas.children].map((path) => miss(path, id)));
  return Math.max(...[...left.keys()].map(least));
}}"""
# The same in every frame, from when the rows next change places until they rest.
WATCH = f"""() => {{
  const sliding = () => document.getAnimations().some(({{ effect }}) => effect.getKeyframes()[0].translate);
  window.misses = (async () => {{
    const [list, misses] = [document.querySelector("#own ol"), []];
    await new Promise((changed) => new MutationObserver(changed).observe(list, {{ childList: true }}));
    do {{
      await new Promise(requestAnimationFrame);
      misses.push(({MISS})());
    }} while (sliding());
    return misses;
  }})();
}}"""


def test_lines_join_a_comments_two_places_while_rows_slide_unfold_and_wrap(page, store):
    page.emulate_media(reduced_motion="no-preference")
    long = "a long id that wraps " * 4
    put(store, [*ladder(4), Row(long, -2.5, up=9), Row("reply", parent="c1")])
    page.goto("/")
    expect(page.locator("#links path")).to_have_count(5)
    for risen in (Row("c4", 0, up=1, down=4), Row("c3", 1, up=50)):
        page.evaluate(WATCH)
        update(store, risen)
        assert max(page.evaluate("misses")) < 1
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="1 reply").click()
    expect(row(page, "reply")).to_be_visible()
    assert page.evaluate(MISS) < 1
    page.set_viewport_size({"width": 800, "height": 700})
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    assert page.evaluate(MISS) < 1


def vote_between_the_columns(page, store, **options):
    """Each time, `c1` has one more upvote: 101, 102 and so on."""
    ups = count(101)

    def vote(route):
        update(store, Row("c1", 0, up=next(ups)))
        route.continue_()

    page.route("**/ranking?*method=average*", vote, **options)


def test_both_columns_show_one_moment(page, store):
    put(store, ladder(3))
    vote_between_the_columns(page, store, times=2)
    page.add_init_script("""new MutationObserver(() => {
      const tallies = [...document.querySelectorAll("li:first-child > .row .up")].map((up) => up.textContent);
      if (tallies.length) (window.looks ??= new Set()).add(tallies.join());
    }).observe(document, { childList: true, subtree: true })""")
    page.goto("/")
    expect(row(page, "c1")).to_contain_text("▲ 102")
    assert page.evaluate("[...looks]") == ["▲ 102,▲ 102"]
    expect(page.locator("#caveat")).to_be_empty()


def test_columns_that_never_agree_say_so(page, store):
    put(store, ladder(3))
    vote_between_the_columns(page, store)
    page.goto("/")
    expect(page.locator("#caveat")).to_have_text("This has later votes than the main list.")
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#caveat")).to_be_empty()


def test_a_leader_that_falls_below_tenth_is_marked(page, store):
    put(
        store,
        [Row("leader", 1, up=900, down=100), *(Row(name, -n, up=1) for n, name in enumerate(names(10)))],
    )
    page.goto("/")
    expect(page.locator(f"{TOP} .fall")).to_have_text(["below 10th by average", *[""] * 9])
    expect(page.locator("#links .falls.loose")).to_have_count(1)
    expect(page.locator("#beside li", has_text="c10")).to_contain_text("from further down")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#beside li").last).to_contain_text("10 lower")
    expect(row(page, "leader").locator(".fall")).to_be_empty()
    expect(page.locator("#links .loose")).to_have_count(0)


def test_a_thread_too_large_to_compare_is_still_shown(page, store, monkeypatch):
    monkeypatch.setattr(budget, "RERANKED_MAX", 2)
    put(store, ladder(3))
    page.goto("/")
    expect(page.locator("#caveat")).to_contain_text("at most 2 comments")
    expect_top(page, names(3))
    expect(page.locator("#state")).to_have_text("Live")
