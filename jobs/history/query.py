"""What a search asks for, and what it gives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Query:
    words: str | None = None
    tool: str | None = None
    key: str | None = None
    subject: str | None = None
    status: str | None = None
    stop_reason: str | None = None
    idempotency_key: str | None = None
    quoting: str | None = None
    since: float | None = None
    until: float | None = None


@dataclass(frozen=True)
class Found:
    run_ids: list[str]
    next_cursor: str | None
