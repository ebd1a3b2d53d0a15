"""The history on a real PostgreSQL."""

import pytest

from tests.history.conftest import desk, server  # noqa: F401
from tests.history.test_copy import *  # noqa: F403
from tests.history.test_faults import *  # noqa: F403


@pytest.fixture
def url(postgres):
    return postgres.new_database()
