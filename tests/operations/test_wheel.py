"""What users install holds everything that the checkout does."""

import subprocess
import sys
import venv
from importlib.metadata import distribution, distributions
from importlib.util import find_spec
from zipfile import ZipFile

import requests
from packaging.requirements import Requirement

from connectors import packs
from tests.operations.fleet import ROOT, post_once
from tests.support.waiting import until


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def lend(package, extras, site):
    """Link in what the package declares that it needs, and none of the test tools that would hide an omission."""
    for needed in map(Requirement, package.requires or []):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in extras):
            found = distribution(needed.name)
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(found.locate_file(top))
            lend(found, {"", *needed.extras}, site)


def test_a_wheel_installed_elsewhere_does_the_whole_job(new_fleet, receiver, tmp_path):
    python("-m", "build", "--wheel", "-o", tmp_path, *(["--no-isolation"] if find_spec("hatchling") else []), ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    packed = set(ZipFile(wheel).namelist())
    for pattern in (
        "*/templates/**/*.*",
        "webhooks/static/*.*",
        "jobs/store/*.lua",
        "jobs/history/**/*.py",
        "connectors/n8n/workflows/*",
    ):
        needed = {str(path.relative_to(ROOT)) for path in ROOT.glob(pattern)}
        assert needed
        assert needed <= packed
    assert not [name for name in packed if "node_modules" in name or name.startswith("tests/")]
    assert not [name for name in packed if name.startswith("connectors/make/") and name.endswith(".py")]

    venv.create(home := tmp_path / "venv", symlinks=True)
    python("-m", "pip", "--python", home / "bin/python", "install", "--no-index", "--no-deps", "--no-compile", wheel)
    site = next(home.glob("lib/*/site-packages"))
    lend(next(distributions(path=[str(site)])), {""}, site)
    fleet = new_fleet(programs=home / "bin", PYTHONPATH=None)
    assert str(ROOT) not in fleet.run("python -c 'import sys; print(*sys.path, sep=chr(10))'").stdout.splitlines()

    fleet.serve()
    post_once(fleet, receiver)
    until(lambda: fleet.get("/v1/runs", q="hello").json()["data"])
    link = fleet.approvals(fleet.effect(url=receiver.inlet().url, body={"text": "From a wheel"}))[0]["url"]
    assert "From a wheel" in requests.get(link, timeout=60).text
    assert [fleet.get(path).status_code for path in ("/static/base.css", "/docs")] == [200, 200]
    assert fleet.run("stopline templates").returncode == 0
    assert (fleet.folder / "stopline-templates" / "n8n" / packs.NODE_FILE).read_bytes() == packs.node_package()
