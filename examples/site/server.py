"""A comment page from betarank's read API alone: a sort menu, paging, replies and permalinks.

    python examples/site/server.py --api http://127.0.0.1:6066 --port 8000

Then open http://127.0.0.1:8000/. betarank stores ids and tallies. The comments' text is the site's own,
and comes here from `--texts`, a JSON file of {"thread": {"comment": "text"}}.
"""

import argparse
import json
from datetime import UTC, datetime
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlencode, urlsplit
from urllib.request import urlopen

# Each sort's `method`. With none, the API uses the worker's own.
SORTS = {"best": None, "new": "new", "old": "old", "controversial": "controversial", "hot": "hot"}
PAGE = {"limit": 20, "depth": 3, "replies": 3}


def url(path, **parameters):
    return path + "?" + urlencode({name: value for name, value in parameters.items() if value}, doseq=True)


def link(text, path, **parameters):
    return f'<a href="{escape(url(path, **parameters))}">{escape(text)}</a>'


def ask(path, **parameters):
    with urlopen(options.api + url(path, **parameters), timeout=10) as answer:
        return json.load(answer)


def front_page():
    """Some threads, each with its best comment: two requests, however many threads there are."""
    threads = [found["thread"] for found in ask("/threads")["threads"]]
    if not threads:
        return "<p>There are no threads yet.</p>"
    items = []
    for page in ask("/rankings", thread=threads, limit=1)["rankings"]:
        view = ThreadView(page["thread"], "best")
        title = link(page["thread"], "/thread", thread=page["thread"])
        items.append(f"<li>{title} ({page['total']}){''.join(map(view.comment, page['comments']))}</li>")
    return f"<h1>Threads</h1><ul>{''.join(items)}</ul>"


class ThreadView:
    def __init__(self, thread, sort):
        self.thread, self.sort = thread, sort

    def ask(self, path, **parameters):
        return ask(path, thread=self.thread, method=SORTS[self.sort], **parameters)

    def link(self, text, path, **parameters):
        return link(text, path, **{"thread": self.thread, "sort": self.sort} | parameters)

    def page(self, parent, cursor):
        page = self.ask("/ranking", parent=parent, cursor=cursor, **PAGE)
        return self.heading(page, "/thread", parent=parent) + self.group(parent, page)

    def permalink(self, comment):
        """The comment under its ancestors, with its own replies."""
        found = self.ask("/comment", comment=comment)
        way = "".join(f"<li>{self.comment(each)}</li>" for each in [*found["ancestors"], found])
        replies = self.group(comment, self.ask("/ranking", parent=comment, **PAGE))
        return f"{self.heading(found, '/comment', comment=comment)}<ol>{way}</ol>{replies}"

    def heading(self, answer, path, **here):
        """A link in the menu has no cursor, as a cursor belongs to one method."""
        menu = (f"<b>{to}</b>" if to == self.sort else self.link(to, path, sort=to, **here) for to in SORTS)
        closed = "<p>This thread is closed.</p>" if answer["closed"] else ""
        return f"<h1>{self.link(self.thread, '/thread')}</h1>{closed}<nav>{' '.join(menu)}</nav>"

    def group(self, parent, group):
        """A page and an entry's `replies` have the same shape."""
        items = [
            f"<li>{self.comment(entry)}{self.group(entry['comment'], entry['replies'])}</li>"
            for entry in group["comments"]
        ]
        if group["next"]:
            items.append(f"<li>{self.link('more', '/thread', parent=parent, cursor=group['next'])}</li>")
        return f"<ul>{''.join(items)}</ul>" if items else ""

    def comment(self, entry):
        comment = entry["comment"]
        if entry.get("removed"):
            return "<article><p>[removed]</p></article>"
        facts = [f"+{entry['up']} -{entry['down']}"]
        if "created" in entry:
            facts.append(f"{datetime.fromtimestamp(entry['created'] // 1000, UTC):%Y-%m-%d %H:%M}")
        if entry.get("pinned"):
            facts.append("pinned")
        if "position" in entry:
            facts.append(f"{entry['position']} of {entry['total']}")
        text = escape(texts.get(self.thread, {}).get(comment, f"Comment {comment}"))
        permalink = self.link("link", "/comment", comment=comment)
        return f"<article><p>{text}</p><small>{', '.join(facts)}</small> {permalink}</article>"


def render(path, query):
    """The status and the body of a page."""
    view = ThreadView(query.get("thread"), query.get("sort", "best"))
    if view.sort not in SORTS:
        return 400, "<p>There is no such sort.</p>"
    try:
        if path == "/":
            return 200, front_page()
        if path == "/thread":
            return 200, view.page(query.get("parent"), query.get("cursor"))
        if path == "/comment":
            return 200, view.permalink(query.get("comment"))
    except HTTPError as refusal:
        with refusal:
            is_json = refusal.headers.get_content_type() == "application/json"
            return (
                refusal.code,
                f"<p>{escape(json.load(refusal)['message'] if is_json else refusal.reason)}</p>",
            )
    except OSError:
        return 503, "<p>The rankings are not available. Try again.</p>"
    return 404, "<p>There is no such page.</p>"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        target = urlsplit(self.path)
        status, body = render(target.path, dict(parse_qsl(target.query)))
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"<!doctype html><title>Comments</title><main>{body}</main>".encode())


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--api", default="http://127.0.0.1:6066", help="a worker, or betarank serve")
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--texts", type=Path)
options = parser.parse_args()
texts = json.loads(options.texts.read_bytes()) if options.texts else {}
ThreadingHTTPServer(("127.0.0.1", options.port), Handler).serve_forever()
