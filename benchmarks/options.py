"""What the command line lets a measure vary."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    size: float
    rounds: int
    systems: list[str]
    peer_processes: int
    databases: list[str]

    def sized(self, full: int, least: int = 3) -> int:
        return max(round(full * self.size), least)
