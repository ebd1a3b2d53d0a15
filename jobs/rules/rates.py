"""Rate limits: a sliding window, and a line for those who find it full.

Nobody in line holds a time of their own, so whoever leaves it takes no turn from the rest.
"""

from jobs.rules.world import World
from jobs.tools import Rate

_SPARE = 32 * 86400  # a line's sends are kept this much longer than its period, which the settings may lengthen


def take_turn(line: str, rate: Rate, world: World, *, in_line: bool, lag: float = 0) -> bool:
    """If not, the caller is to stand in line. The turn counts from `lag` seconds on, until it is `corrected`."""
    if not in_line and world.is_waited_for(line):
        return False
    sent = _in_window(line, rate, world)
    if room := len(sent) < rate.sends:
        sent.append(world.now + lag)
        world.write(line, {"sent": sent}, rate.period + _SPARE)
    _call_next(line, rate, sent, world)
    return room


def has_room(line: str, rate: Rate, world: World) -> bool:
    """For the first in line, if it will take its turn later or never. The next is called at the rate's own pace."""
    sent = _in_window(line, rate, world)
    if room := len(sent) < rate.sends:
        world.call_next(line, world.now + rate.period / rate.sends)
    else:
        _call_next(line, rate, sent, world)
    return room


def correct(line: str, rate: Rate, counted_from: float, world: World) -> None:
    """A turn that was counted from a time still to come is over already."""
    sent = (world.read(line) or {}).get("sent", []) if counted_from > world.now else []
    if counted_from in sent:
        sent[sent.index(counted_from)] = world.now
        world.write(line, {"sent": sent}, rate.period + _SPARE)
        _call_next(line, rate, sent, world)


def _in_window(line: str, rate: Rate, world: World) -> list[float]:
    return sorted(at for at in (world.read(line) or {}).get("sent", []) if at > world.now - rate.period)


def _call_next(line: str, rate: Rate, sent: list[float], world: World) -> None:
    world.call_next(line, sorted(sent)[-rate.sends] + rate.period if len(sent) >= rate.sends else world.now)
