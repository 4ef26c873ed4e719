import pytest

from tests.integration.site import Site


@pytest.fixture
def site(brokers, prefix, database, tmp_path):
    """A site on PostgreSQL, with no worker yet."""
    with Site(brokers, prefix, tmp_path, database) as site:
        yield site


@pytest.fixture
def sqlite_site(brokers, prefix, tmp_path):
    with Site(brokers, prefix, tmp_path) as site:
        yield site
