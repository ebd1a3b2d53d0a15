"""`make wheels`: can every runtime dependency be installed without a compiler, wherever Stopline is said to run?

pip judges environment markers for the machine that it runs on, whatever `--platform` says. So it is given no marker and
follows no dependency: both are done here, for the target.
"""

import subprocess
import sys
import tempfile
import tomllib
import zipfile
from dataclasses import dataclass
from email import message_from_bytes
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
# Keep these in step with the README and docs/hosting.md.
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
MACHINES = (("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "x86_64"), ("Darwin", "arm64"))
OLDEST_GLIBC, OLDEST_MACOS = 28, 11


class NoWheel(Exception):
    """With pip's words."""


@dataclass(frozen=True)
class Target:
    system: str
    machine: str
    python: str

    @property
    def platforms(self) -> list[str]:
        if self.system == "Darwin":  # pip adds the older and the universal tags by itself, but not for Linux
            return [f"macosx_{OLDEST_MACOS}_0_{self.machine}"]
        tags = [*(f"manylinux_2_{minor}" for minor in range(OLDEST_GLIBC, 4, -1)), "manylinux2014"]
        return [f"{tag}_{self.machine}" for tag in tags]

    def needs(self, lines: list[str], extras: set[str]) -> set[Requirement]:
        """The requirements that apply here, without their markers."""
        environment = {
            "sys_platform": self.system.lower(),
            "platform_system": self.system,
            "platform_machine": self.machine,
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
            "implementation_version": f"{self.python}.0",
        }
        return {
            Requirement(line.partition(";")[0])
            for line in lines
            if (marker := Requirement(line).marker) is None
            or any(marker.evaluate(environment | {"extra": extra}) for extra in ("", *extras))
        }


def download(requirements: set[Requirement], target: Target) -> dict[str, list[str]]:
    """What each of their wheels requires in turn, by its name."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"]
        command += ["--only-binary", ":all:", "--python-version", target.python, "--dest", folder]
        command += [f"--platform={platform}" for platform in target.platforms]
        done = subprocess.run([*command, *sorted(map(str, requirements))], capture_output=True, text=True)
        if done.returncode:
            raise NoWheel("\n".join(line[:200] for line in done.stderr.splitlines() if not line.startswith("WARNING")))
        return dict(map(_requires, Path(folder).glob("*.whl")))


def _requires(path: Path) -> tuple[str, list[str]]:
    with zipfile.ZipFile(path) as wheel:
        name = next(
            name
            for name in wheel.namelist()
            if name.partition("/")[0].endswith(".dist-info") and name.endswith("/METADATA")
        )
        metadata = message_from_bytes(wheel.read(name))
    return canonicalize_name(metadata["Name"]), metadata.get_all("Requires-Dist", [])


def wheels(dependencies: list[str], target: Target) -> set[str]:
    """The names of all that the target installs."""
    seen: set[Requirement] = set()
    new = target.needs(dependencies, set())
    while new:
        seen |= new
        names = {canonicalize_name(requirement.name) for requirement in new}
        batch = {requirement for requirement in seen if canonicalize_name(requirement.name) in names}
        requires = download(batch, target)
        new = {need for one in batch for need in target.needs(requires[canonicalize_name(one.name)], one.extras)} - seen
    return {canonicalize_name(requirement.name) for requirement in seen}


def main() -> int:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    failed = False
    for system, machine in MACHINES:
        for python in PYTHONS:
            # The image and Heroku install the PostgreSQL driver too.
            dependencies = project["dependencies"] + project["optional-dependencies"]["postgres"] * (system == "Linux")
            try:
                verdict = f"{len(wheels(dependencies, Target(system, machine, python)))} wheels"
            except NoWheel as error:
                verdict, failed = f"FAILED\n{error}", True
            print(f"{system} {machine}, Python {python}: {verdict}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
