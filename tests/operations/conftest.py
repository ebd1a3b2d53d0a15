from contextlib import ExitStack, closing

import pytest

from tests.operations.fleet import Fleet, SystemRedis
from tests.support.postgres import Postgres
from tests.support.processes import Server


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_fleet(tmp_path_factory, cleanup):
    """new_fleet(config, **environment), with nothing started yet."""

    def make(config=None, **variables):
        return cleanup.enter_context(closing(Fleet(tmp_path_factory.mktemp("fleet"), config, **variables)))

    return make


@pytest.fixture
def store(tmp_path, cleanup):
    server = Server(tmp_path / "store")
    cleanup.callback(server.kill)
    return server


@pytest.fixture
def tls_store(tmp_path, cleanup):
    return cleanup.enter_context(closing(SystemRedis.self_signed(tmp_path)))


@pytest.fixture(scope="module")
def postgres():
    with closing(Postgres()) as started:
        yield started
