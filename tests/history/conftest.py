from contextlib import closing

import pytest

from tests.engine.conftest import server  # noqa: F401
from tests.history.desk import Desk


@pytest.fixture
def url(tmp_path):
    """tests/operations runs the same tests on PostgreSQL."""
    return f"sqlite:///{tmp_path}/history.sqlite"


@pytest.fixture
def desk(server, url):  # noqa: F811
    with closing(Desk(server, url)) as opened:
        yield opened
