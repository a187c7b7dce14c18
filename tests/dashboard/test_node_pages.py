import re
from datetime import timedelta

from queueworker.formats.times import utcnow
from queueworker.sandbox.fleet import MASTER
from queueworker.syncs.maintenance.record import Visit, history
from tests.support.maintenance import config_text, cycle, data, use
from tests.support.names import DATA, IN_MAINTENANCE, STATE_LABEL
from tests.support.rig import until

MARKUP = "<img src=x onerror=document.title='run'><script>document.title='run'</script>"


def test_the_fleet_its_budgets_and_one_node(rig, open_dashboard, browser):
    checks = {"per_zone": ("maxMaintenance", {"max": 1, "groupBy": "zone"})}
    use(rig, config_text({"default": cycle("per_zone")}, checks) + "dashboard: {labelFilter: zone}\n")
    dashboard = open_dashboard()
    assert dashboard.request("/api/v1/info").json() is None
    rig.fleet.add_node("master", MASTER, status={})
    rig.fleet.add_node("holder", {"zone": "a", STATE_LABEL: IN_MAINTENANCE}, data(default=[IN_MAINTENANCE]))
    rig.fleet.add_node("waiter", {"zone": "a", "due": ""})
    rig.fleet.add_node("odd", None, {DATA: f'{{"{MARKUP}": 1}}'})
    rig.start()
    rig.api().set_degraded("odd", MARKUP)
    rig.settle()
    rig.cli("pause", "--sync", "config", "--reason", MARKUP)
    until(lambda: rig.status()["pauses"])

    browser.get(f"{dashboard.url}/nodes")
    for text in (
        "NotReady: master",
        "per_zone 1 of 1 (zone=a) holder",
        "1 failing",
        "sync config is paused",
    ):
        browser.shows(text)
    assert browser.execute_script(
        "return [...document.querySelectorAll('.grid .cell')].map(c => c.title)"
    ) == [
        "holder: in maintenance, failed or overdue",
        "master: not due, NotReady",
        "odd: unmanaged, failing",
        "waiter: waiting",
    ]
    browser.type("[name=filter]", "zone=a\n")
    browser.shows("2 of 4 nodes")
    browser.on("[name=filter]", lambda box: box.clear())
    browser.type("[name=filter]", "nothing\n")
    browser.shows("0 of 4 nodes")
    browser.back()
    browser.shows("2 of 4 nodes")
    assert browser.find_element("name", "filter").get_property("value") == "zone=a"
    browser.click(".grid a[href$=waiter]")
    browser.shows("per_zone (maxMaintenance) is false: scope=zone=a, maintained=1, max=1, holders=holder")
    browser.shows("default: operational -> maintenance-required")
    for path in ("/nodes/odd", "/nodes?filter=" + MARKUP, "/0/view/queues"):
        browser.get(dashboard.url + path)
        browser.shows(MARKUP)
        assert browser.title != "run"
        assert not browser.find_elements("css selector", "img[src=x]")
    assert dashboard.request("/nodes/nobody").status == 404

    [waiter] = [entry for entry in dashboard.request("/api/v1/info").json() if entry["node"] == "waiter"]
    [transition] = waiter["profiles"][0]["applied"]["transitions"]
    assert (waiter["labels"], transition["target"], transition["passed"]) == (
        {"zone": "a"},
        IN_MAINTENANCE,
        False,
    )
    assert transition["chain"]["info"]["per_zone"]["id"] == "maxMaintenance"


def test_a_budget_is_listed_only_for_the_nodes_that_it_can_hold_up(rig, open_dashboard):
    checks = {
        "master": ("hasLabel", {"key": "role"}),
        "one_master": ("maxMaintenance", {"max": 1, "groupBy": "role"}),
    }
    use(rig, config_text({"default": cycle("!master || one_master")}, checks))
    rig.fleet.add_node("m", {"role": "master"})
    for name in "ab":
        rig.fleet.add_node(name, {STATE_LABEL: IN_MAINTENANCE}, data(default=[IN_MAINTENANCE]))
    rig.start()
    page = open_dashboard().request("/nodes").data.decode()
    assert re.findall(r"one_master \d+ of \d+", page) == ["one_master 0 of 1"]


def test_a_node_with_visits_in_many_parts_of_the_history_shows_the_latest_first(rig, open_dashboard, browser):
    for week in (3, 2, 1):
        at = utcnow() - timedelta(weeks=week)
        visit = Visit(profile=f"week-{week}", due=at, admitted=at, left=at, ended="done")
        nodes = ({"metadata": {"name": f"n{number}", "uid": str(number)}} for number in range(1000))
        rig.context.books[history.BOOK].save(history.row_of(node, visit) for node in nodes)
    dashboard = open_dashboard()
    assert re.findall(r"week-\d", dashboard.request("/nodes/n7").data.decode()) == ["week-1", "week-2"]
    browser.get(f"{dashboard.url}/nodes/n7")
    browser.on("a[href*=earlier]", lambda link: link.click())
    browser.shows("week-3: done")
    assert "Show earlier visits" not in browser.page_source
