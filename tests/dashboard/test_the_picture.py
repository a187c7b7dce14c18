"""The timeline, the headline and the actions, through a bad night."""

import csv
from datetime import datetime, timedelta

import pytest

from queueworker.agent.node_agents import NODE_AGENTS
from queueworker.contract import DEEDS, moment
from queueworker.contract.pauses import deed_about
from queueworker.contract.timeline import Bar
from queueworker.dashboard.timeline.picture import Picture
from queueworker.dashboard.timeline.span import Span, at_present
from queueworker.formats.times import utcnow
from tests.dashboard import bad_night
from tests.dashboard.conftest import Dashboard
from tests.support.rig import until

BARS = """return [...document.querySelectorAll(`#timeline .bar.${arguments[0]}`)].map((bar) => ({
  node: bar.dataset.node, lane: bar.closest(".lane").dataset.lane,
  start: +bar.dataset.start, end: +bar.dataset.end,
  side: Math.sign(Math.round(bar.querySelector(".edge").x.baseVal.value
    + 3 * (arguments[0] == "future" ? 1 : -1)
    - (document.querySelector("line.now")?.x1.baseVal.value ?? 1e6))),
})).sort((a, b) => a.start - b.start || a.node.localeCompare(b.node))"""
PLACES = """return [...document.querySelectorAll(".grid .cell, .lane .name, #timeline .past .edge")].map(
  (each) => [each.getBoundingClientRect().left, each.getBoundingClientRect().top])"""
RED = """return [...document.querySelectorAll("main *")].filter((each) => {
  const style = getComputedStyle(each);
  return each.checkVisibility() && [style.color, style.backgroundColor].includes("rgb(179, 38, 30)");
}).map((each) => each.textContent.trim())"""


def nodes(bars):
    return [bar["node"] for bar in bars]


def seconds(time):
    return datetime.fromisoformat(time).timestamp()


def act(browser, link, reason):
    browser.click(f"a[href*='act/{link}']")
    browser.shows("It touches")
    touched = browser.text("#touched")
    browser.type("[name=reason]", f"{reason}\n")
    browser.shows("That is done, and in the journal")
    return touched


@pytest.mark.long
def test_a_bad_night(rig, browser):
    rig.configure(dashboard={"actions": True})
    assert "set QUEUEWORKER_DASHBOARD_PASSWORD" in rig.cli("dashboard", code=2)
    out = bad_night.begin(rig)
    url = Dashboard(rig, {"QUEUEWORKER_DASHBOARD_PASSWORD": "x"}).url.replace("//", "//alice:x@")
    browser.get(f"{url}/nodes")
    browser.shows("Blocked: web-c7: PodDisruptionBudget default/quorum")
    browser.get(f"{url}/nodes")
    browser.shows("All is well: 3 in maintenance, 9 waiting")
    past, present, future = (browser.execute_script(BARS, tense) for tense in ("past", "present", "future"))
    rollout, forecast = rig.json("rollout", "--since", "2h"), rig.json("forecast")
    done = [visit for visit in rollout["visits"] if visit["ended"] == "done"]
    assert [(bar["node"], int(bar["start"]), int(bar["end"])) for bar in past] == [
        (visit["node"], seconds(visit["admitted"]), seconds(visit["left"])) for visit in done
    ]
    assert sorted(nodes(present)) == rollout["profiles"][0]["holders"] == out
    assert {bar["node"]: bar["end"] for bar in future} == {
        visit["node"]: pytest.approx(seconds(visit["end"]), abs=2) for visit in forecast["visits"]
    }
    assert all(bar["lane"] == f"zone eu-1{bar['node'][4]}" for bar in past + future)
    assert ({bar["side"] for bar in past}, {bar["side"] for bar in future}) == ({-1}, {1})
    assert browser.execute_script(RED) == []

    before = browser.execute_script(PLACES)
    bad_night.fail(rig, "web-b5")
    rig.cli("pause", "--node", "web-a6", "--reason", "a <b>disk</b>")
    browser.shows("The rollout of web is halted: an action has failed on web-b5")
    browser.shows("pause node web-a6, by admin: a <b>disk</b>")
    browser.shows("1 failed visit, 1 halt, 1 pause")
    assert browser.execute_script(PLACES) == before
    assert all("web-b5" in text or not text for text in browser.execute_script(RED))
    assert "by admin: a <b>disk</b>" in browser.execute_script(
        "return document.querySelector('.mark.pause').textContent"
    )

    browser.get(f"{url}/nodes/web-b5")
    assert browser.text("#reason").startswith("The action reboot failed on web-b5")
    browser.shows(bad_night.OUTPUT)
    assert act(browser, "retry", "made room") == "It touches 1 node: web-b5"
    assert rig.kube.get(NODE_AGENTS, "web-b5")["spec"]["retry"]
    bad_night.start(rig, "web-b5")
    until(lambda: not rig.status()["problems"])  # The paused node has seen the halt, and not its end.
    browser.get(f"{url}/nodes")
    browser.shows("Node web-a6 is paused by admin")
    act(browser, "resume", "swapped")
    browser.get(f"{url}/nodes?filter=pool=gpu")
    assert act(browser, "expedite", "a CVE") == "It touches 3 nodes: web-a8, web-b8, web-c8"
    browser.get(f"{url}/nodes/web-c7")
    act(browser, "skip", "its database")
    browser.get(f"{url}/nodes/web-a8")
    browser.shows("the nodes pool=gpu are expedited by admin")
    assert browser.execute_script(RED) == []
    deeds = {
        each["action"]: each["cause"] for each in rig.json("journal", "--limit", "9999") if each.get("by")
    }
    assert (
        deeds.items()
        >= {
            name: f'{reason} (on the dashboard, as "alice")'
            for name, reason in (
                ("retry", "made room"),
                ("resume", "swapped"),
                ("expedite", "a CVE"),
                ("skip", "its database"),
            )
        }.items()
    )

    browser.get(f"{url}/nights/{(utcnow() - timedelta(days=7, hours=12)).date()}")
    browser.shows("web-a1: failed: it never came back")
    browser.shows("gone: lost: its Node was deleted")
    text = browser.execute_script(
        "return fetch(location.origin + document.getElementById('csv').pathname).then((r) => r.text())"
    )
    assert [(row["node"], row["ended"]) for row in csv.DictReader(text.splitlines())] == [
        ("web-a1", "failed"),
        ("gone", "lost"),
    ]
    rig.fleet.delete("web-a1")
    browser.get(f"{url}/nodes/web-a1")
    for shown in ("It may have been deleted", "kernel: 6.12.4 to 6.12.9", "evicted: shop/cart-0"):
        browser.shows(shown)


def test_without_actions_each_place_has_the_command_and_nothing_can_be_done(rig, open_dashboard):
    rig.fleet.add_node("n")
    rig.start()
    dashboard = open_dashboard()
    page = dashboard.request("/nodes/n").data.decode()
    for command in ("pause --node n", "skip n --for 3d", "expedite n --for 4h"):
        assert f"<code>queueworker {command} --reason TEXT</code>" in page
    assert dashboard.request("/act/pause?reason=x", "POST").status == 403
    assert not rig.context.pause_switch.current().all


def test_a_large_fleet_is_counted_and_can_be_zoomed_down_to_a_node():
    bars = [Bar(f"n{n}", 1e9 + 10 * n, 1e9 + 10 * n + 300, "past", "done") for n in range(1700)]
    bars[900] = bars[900]._replace(outcome="failed", trouble="it never came back")
    whole = Picture(Span.around((bar.start, bar.end) for bar in bars), 2e9, {}, [])
    whole.add_lanes({"a": bars})
    [lane] = whole.lanes
    [failed] = (column for column in lane.columns if column.look == "failed")
    assert (lane.bars, lane.summary, len(lane.columns) <= 96) == ((), "1,700 visited", True)
    near = Picture(span := failed.span.zoomed(2), 2e9, {}, [])
    near.add_nodes("a", [bar for bar in bars if bar.end >= span.start and bar.start <= span.end])
    assert "n900" in [lane.name for lane in near.lanes]


@pytest.mark.parametrize(("hour", "shown"), [(3, (0, 5)), (12, (0, 29)), (25, (24, 29))])
def test_it_shows_the_night_that_is_going_on_or_else_the_last_and_the_next(hour, shown):
    span = at_present(
        [(1.8e9, 1.8e9 + 5 * 3600), (1.8e9 + 24 * 3600, 1.8e9 + 29 * 3600)], 1.8e9 + hour * 3600
    )
    assert [(time - 1.8e9) / 3600 for time in span] == pytest.approx(shown, abs=(shown[1] - shown[0]) / 6)


def test_a_night_under_an_earlier_pause_is_not_shown_as_calm(rig, open_dashboard):
    began, ended = (moment(utcnow() - timedelta(days=days)) for days in (5, 1))
    deeds = [deed_about("pause", "all", began, cause="an audit"), deed_about("resume", "all", ended)]
    rig.context.books[DEEDS].save([*deeds, deed_about("pause", "node.its-end-was-missed", began)])
    page = open_dashboard().request(f"/nights/{(utcnow() - timedelta(days=3)).date()}").data.decode()
    assert ("1 pause. No visits" in page, "an audit" in page) == (True, True)
