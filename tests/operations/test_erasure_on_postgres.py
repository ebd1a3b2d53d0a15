"""Erasure and reports on a real PostgreSQL."""

from tests.history.conftest import desk, server  # noqa: F401
from tests.history.test_erasing import *  # noqa: F403
from tests.history.test_reports import *  # noqa: F403
from tests.operations.test_history import url  # noqa: F401
