"""Fixtures for all tests.

BETARANK_TEST_BROKERS (host:port) and BETARANK_TEST_POSTGRES (a URL with no database name) name running
servers; without them the tests that need one start their own. BETARANK_TEST_DATA names the folder of real
vote logs.
"""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import servers

pytest.register_assert_rewrite("tests.integration.site", "tests.state.driver")

# No deadline and no check on speed: a kernel's first call compiles it.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

# The tests' brokers are short-lived or mostly idle, so Java's optimising compiler would only cost time.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")


@pytest.fixture(scope="session")
def brokers():
    if given := os.environ.get("BETARANK_TEST_BROKERS"):
        yield given
    else:
        with servers.kafka_cluster() as (node,):
            yield node.address


@pytest.fixture(scope="session")
def postgres():
    if given := os.environ.get("BETARANK_TEST_POSTGRES"):
        yield given.rstrip("/")
    else:
        with servers.Postgres() as server:
            yield server.url


@pytest.fixture(scope="session")
def data():
    if not (given := os.environ.get("BETARANK_TEST_DATA")):
        pytest.skip("BETARANK_TEST_DATA does not name a folder of real vote logs")
    return Path(given).resolve(strict=True)


@pytest.fixture(scope="session")
def program():
    """Finds a program that only some tests need, in BETARANK_TEST_<NAME> or on PATH."""

    def find(name, *other_names):
        variable = f"BETARANK_TEST_{name.upper()}"
        for found in filter(None, map(shutil.which, [os.environ.get(variable, name), *other_names])):
            return found
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        return give_up(f"{name} is neither on PATH nor named by {variable}")

    return find


@pytest.fixture
def prefix(brokers):
    with servers.fresh_prefix(brokers) as name:
        yield name


@pytest.fixture
def database(postgres):
    with servers.fresh_database(postgres) as url:
        yield url
