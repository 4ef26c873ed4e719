"""The peer of `serve.py`: what a site would write for itself, an aiohttp handler on the documented query.

Run: python -m benchmarks.interfaces.plain_server DRIVER DATABASE_URL PORT. Both drivers prepare the query
once for each connection. The answer has only the comments: no total, cursor, ETag or time limit.
"""

import asyncio
import sys

from aiohttp import web

CONNECTIONS = 6
PAGE = """SELECT comment, up, down FROM betarank_comments WHERE thread = {} AND parent = '' AND tier > 0
          ORDER BY tier DESC, sort_key DESC, weight DESC, created, comment LIMIT 100"""


async def with_psycopg(url):
    import psycopg

    pool, query = asyncio.LifoQueue(), PAGE.format("%s")
    for _ in range(CONNECTIONS):
        pool.put_nowait(await psycopg.AsyncConnection.connect(url, autocommit=True))

    async def fetch(thread):
        connection = await pool.get()
        try:
            return await (await connection.execute(query, [thread])).fetchall()
        finally:
            pool.put_nowait(connection)

    return fetch


async def with_asyncpg(url):
    import asyncpg

    async def no_reset(_):
        """By default the pool spends a round trip on resetting each connection that it gets back."""

    pool = await asyncpg.create_pool(url, min_size=CONNECTIONS, max_size=CONNECTIONS, reset=no_reset)
    query = PAGE.format("$1")
    return lambda thread: pool.fetch(query, thread)


DRIVERS = {"psycopg": with_psycopg, "asyncpg": with_asyncpg}


async def application(driver, url):
    fetch = await DRIVERS[driver](url)

    async def page(request):
        rows = await fetch(request.match_info["thread"])
        return web.json_response(
            {"comments": [{"comment": c, "up": up, "down": down} for c, up, down in rows]}
        )

    app = web.Application()
    app.router.add_get("/threads/{thread}", page)
    return app


if __name__ == "__main__":
    driver, url, port = sys.argv[1:]
    web.run_app(application(driver, url), host="127.0.0.1", port=int(port), access_log=None)
