"""The history on a real PostgreSQL."""

from contextlib import closing

import pytest

from tests.history.conftest import desk, server  # noqa: F401
from tests.history.test_copy import *  # noqa: F403
from tests.history.test_faults import *  # noqa: F403
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def postgres():
    with closing(Postgres()) as started:
        yield started


@pytest.fixture
def url(postgres):
    return postgres.new_database()
