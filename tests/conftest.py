import os
import re
from contextlib import closing

import coverage
import pytest
from hypothesis import HealthCheck, settings

from tests.support.browser import chromium, chromium_path
from tests.support.mailbox import Mailbox
from tests.support.provider import ScriptedProvider
from tests.support.receiver import Receiver
from tests.support.service import Stopline

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")


@pytest.fixture(scope="module")
def receiver():
    with closing(Receiver()) as server:
        yield server


@pytest.fixture(scope="module")
def provider():
    with closing(ScriptedProvider()) as server:
        yield server


@pytest.fixture(scope="module")
def mailbox():
    with closing(Mailbox()) as server:
        yield server


@pytest.fixture(scope="module")
def config():
    """The stopline.yaml of `stopline`. A module overrides this fixture with its own."""
    return {}


@pytest.fixture(scope="module")
def stopline(tmp_path_factory, config):
    """One server for the module, since starting one takes seconds. None of its tests may make it log a fault."""
    with closing(Stopline(tmp_path_factory.mktemp("stopline"), config)) as service:
        yield service
        assert "Traceback" not in service.log, service.log


@pytest.fixture
def launch(tmp_path_factory):
    """Starts servers for one test alone: launch(config, **environment)."""
    services = []

    def start(config=None, **variables):
        services.append(Stopline(tmp_path_factory.mktemp("stopline"), config, **variables))
        return services[-1]

    yield start
    for service in services:
        service.close()


@pytest.fixture(scope="module")
def browser():
    if not chromium_path() and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed. Install it, or name it in STOPLINE_TEST_CHROMIUM.")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with closing(browser.new_context()) as context:
        yield context.new_page()


@pytest.fixture(scope="module", autouse=True)
def measured(request):
    """Tracing slows everything down, so this process is measured only in the modules that import what is reported."""
    if "MEASURE_INTO" not in os.environ or not re.search(
        r"^from (jobs.rules|approval|stopline import)", request.path.read_text(), re.M
    ):
        yield
        return
    measurement = coverage.Coverage(data_suffix=True)
    with measurement.collect():
        yield
    measurement.save()
