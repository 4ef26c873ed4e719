import pytest

from betarank.store.database import Database
from betarank.store.queries import Reader


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/rankings.sqlite"
    return request.getfixturevalue("database")


@pytest.fixture
def store(url):
    database = Database(url)
    database.open("site")
    yield database
    database.close()


@pytest.fixture
def reader(url):
    opened = Reader(url)
    yield opened
    opened.close()
