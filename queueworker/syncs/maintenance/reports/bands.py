"""When each profile's windows are open, and its freezes hold, by the rules as they are now."""

from collections.abc import Callable, Iterator
from datetime import datetime, time, timedelta
from functools import partial

from queueworker.contract.timeline import Band
from ..checks.clock import TimeWindow
from ..file.config import Config
from ..policy.times import Stretch, Windows

_MOST = 100


def between(config: Config, start: datetime, end: datetime) -> Iterator[Band]:
    for profile in config.profiles:
        clocks: list[Callable[[datetime], Stretch]] = [
            *(check.stretch for check in config.checks_in(profile, Windows).values()),
            *(partial(_of_a_file, check) for check in config.checks_in(profile, TimeWindow).values()),
        ]
        for clock in clocks:
            yield from (Band(profile, "window", *span, "window") for span in _open_spans(clock, start, end))
    for name, policy in config.policies.items():
        for freeze in policy.spec.freezes:
            midnight = partial(datetime.combine, time=time(), tzinfo=policy.spec.time_zone)
            first, last = midnight(freeze.first).timestamp(), midnight(freeze.last).timestamp() + 86400
            if last > start.timestamp() and first < end.timestamp():
                yield Band(name, "freeze", first, last, f"freeze: {freeze.reason}".removesuffix(": "))


def _of_a_file(check: TimeWindow, now: datetime) -> Stretch:
    verdict = check.at(now)
    return Stretch(
        verdict.passed, now + timedelta(seconds=verdict.changes_in) if verdict.changes_in else None
    )


def _open_spans(
    clock: Callable[[datetime], Stretch], now: datetime, end: datetime
) -> Iterator[tuple[float, float]]:
    for _ in range(_MOST):
        is_open, until = clock(now)
        if is_open:
            yield now.timestamp(), min(until or end, end).timestamp()
        if (now := until or end) >= end:
            return
