"""Edits of the shipped files, as people make them. Each loads as it was meant, or is refused."""

from datetime import datetime

import pytest

from queueworker.syncs.maintenance.file.loader import load
from tests.support.nights import EXAMPLES

NIGHTLY = (EXAMPLES / "nightly-reboots.yaml").read_text()
WINDOW = '{start: "22:00", end: "5:00", weekdays: "mon,tue,wed,thu"}'
BUDGET = "    - {type: maxMaintenance, name: one_at_a_time, config: {max: 1, countUnavailable: true}}\n"


def edited(old, new):
    assert old in NIGHTLY
    return load(NIGHTLY.replace(old, new, 1).encode(), "f")


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("countUnavailable", "countUnavailible", 7, 'did you mean "countUnavailable"'),
        ("interrupts", "interupts", 22, 'did you mean "interrupts"'),
        ("enter:", "Enter:", 21, 'did you mean "enter"'),
        ("in-maintenance:", "in_maintenance:", 20, 'did you mean "in-maintenance"'),
        ('thu"}', 'thu", exclude: Dec 24, Dec 25}', 6, "comma"),
        ("action: reboot}", "action: reboot, timeout: 1,5h}", 10, "comma"),
        ("action: reboot}", "action: reboot, timeout: 15}", 10, "15m"),
        ("max: 1,", "max: 1, max: 9,", 7, "written twice"),
        ("name: one_at_a_time", "name: at_night", 7, 'an earlier one is named "at_night"'),
        ('"!due", next', "! due, next", 18, "quotes"),
        ('"!due", next', "!due , next", 18, "quotes"),
        ("drain && reboot", "reboot && drain", 19, "not drained"),
        ("drain && reboot", "reboot", 19, "not drained"),
        ("drain && reboot", "drain && uncordon && reboot", 19, "not drained"),
        (" && one_at_a_time", "", 19, "max: 100%"),
        (" && one_at_a_time", " || one_at_a_time", 19, "can win while one_at_a_time has no room"),
        ("at_night && one", "at_night && due || one", 19, "at_night makes no difference"),
        ("mon,tue", "mon,teu", 6, '"teu" is not a weekday'),
        ('"22:00"', '"25:00"', 6, "not a time of day"),
        (BUDGET, "    - maxMaintenance: {name: one_at_a_time, max: 1}\n", 7, "older format"),
    ],
)
def test_a_file_that_would_mislead_is_refused_with_the_line_and_the_cause(old, new, line, cause):
    loaded = edited(old, new)
    assert loaded.config is None
    assert any(each.line == line and cause in each.text for each in loaded.findings), loaded


@pytest.mark.parametrize(
    ("old", "new"),
    [("max: 1, countUnavailable: true", "max: 100%"), ("requeue: 5m", "requeue: 3d, notify: 5h")],
)
def test_what_is_meant_loads(old, new):
    assert edited(old, new).findings == []


@pytest.mark.parametrize("password", ["hunter/2", "hunter?2", "hunter#2", "1234/hunter"])
def test_a_password_that_cuts_its_url_is_refused_and_never_quoted(password):
    config = f'{{url: "https://me:{password}@example.com", query: up, expr: value == 0}}'
    loaded = edited(BUDGET, f"{BUDGET}    - {{type: prometheusInstant, name: calm, config: {config}}}\n")
    assert loaded.config is None
    assert not any(part in str(loaded.findings) for part in ("hunter", "1234"))


def window(config):
    loaded = edited(WINDOW, f"{{{config}}}")
    assert loaded.config, loaded.findings
    return lambda now: loaded.config.checks["at_night"].at(datetime.fromisoformat(now))


@pytest.mark.parametrize(
    ("weekdays", "days"),
    [
        ("Mon-Fri", "01234"),
        ('"tu,we"', "12"),
        ("[su, mo]", "06"),
        ("Fri - Mon", "0456"),
        ('"Monday, thurs"', "03"),
        ('"0,6"', "56"),
        ("0-7", "0123456"),
    ],
)
def test_weekdays(weekdays, days):
    at = window(f"start: 6:00, end: 7:00, weekdays: {weekdays}")
    assert "".join(str(day) for day in range(7) if at(f"2026-03-{9 + day:02}T06:30Z").passed) == days


@pytest.mark.parametrize(
    ("start", "end", "inside", "outside"),
    [
        ("06:00:00", "9pm", "20:59", "21:00"),
        ("12am", "12:30 PM", "00:00", "12:30"),
        ("23:00", "24:00", "23:59:59", "22:59"),
        ("1:00", "23:59", "23:59:30", "00:30"),
        ("1:00", "23:59:59", "23:59:59.5", "00:30"),
    ],
)
def test_times_of_day(start, end, inside, outside):
    at = window(f"start: {start}, end: {end}, weekdays: mon")
    assert (at(f"2026-03-09T{inside}Z").passed, at(f"2026-03-09T{outside}Z").passed) == (True, False)


@pytest.mark.parametrize(
    "exclude", ["2026-12-30", "Dec 30", "[30 December]", "Dec 24-Dec 30", "Dec 24-30", '"Dec 1, Dec 30"']
)
def test_a_closed_window_says_why_and_when_it_opens(exclude):
    at = window(f"start: 0:00, end: 23:59, weekdays: Mon-Fri, exclude: {exclude}")
    info = at("2026-12-30T11:40Z").info
    assert (info["closed"], info["opens"]) == ("Dec 30 is excluded", "Thu Dec 31 00:00 UTC")
    assert at("2027-01-02T11:40Z").info["closed"] == "Saturday is not among its weekdays"


def test_a_night_does_not_run_into_an_excluded_day():
    at = window("start: 22:00, end: 5:00, weekdays: Mon-Sun, exclude: Dec 24")
    assert (at("2026-12-23T23:00Z").passed, at("2026-12-24T01:00Z").passed) == (True, False)


@pytest.mark.parametrize(
    ("start", "end", "opens", "hours"),
    [
        ("22:00", "5:00", "2026-03-28T21:00Z", 6),
        ("22:00", "5:00", "2026-10-24T20:00Z", 8),
        ("2:30", "4:00", "2026-03-29T01:00Z", 1),
        ("1:00", "2:30", "2026-10-24T23:00Z", 1.5),
    ],
)
def test_a_window_across_a_change_of_the_clocks(start, end, opens, hours):
    at = window(f"start: {start}, end: {end}, weekdays: Sat-Sun, timeZone: Europe/Berlin")
    moment = datetime.fromisoformat(opens).timestamp()
    before, first = (at(datetime.fromtimestamp(moment + s).astimezone().isoformat()) for s in (-60, 0))
    assert (before.passed, before.changes_in, first.passed, first.changes_in) == (
        False,
        60,
        True,
        hours * 3600,
    )


def test_a_window_that_nothing_checks_is_named():
    text = NIGHTLY.replace("at_night && ", "").replace(" || !at_night", "")
    [finding] = load(text.encode(), "f").findings
    assert (finding.line, finding.level, "at any hour" in finding.text) == (6, "warning", True)
