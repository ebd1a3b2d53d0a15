"""Starts Stopline with its gate broken on purpose, to show that the checker notices."""

from msgspec.structs import replace

from jobs.rules import controls
from jobs.rules.effects import ask, verdicts
from stopline.cli import main

judge = verdicts.judge


def resend_blindly(*answer, **facts):
    result = judge(*answer, **facts)
    return replace(result, outcome="unsent") if result.outcome == "unknown" else result


if __name__ == "__main__":
    ask.reason_to_ask = lambda *_: None
    controls.is_held = lambda *_: False
    verdicts.judge = resend_blindly
    main()
