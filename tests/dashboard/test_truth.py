"""Every number and state on a page agrees with `status` and kubectl, or the page says that it is old."""

import re
import signal
from contextlib import closing

import pytest
from selenium.webdriver import ActionChains

from queueworker.kube.objects import NODES, labels_of, name_of
from queueworker.sandbox.fleet import MACHINES, small_crd
from queueworker.sandbox.processes import free_port
from queueworker.sandbox.servers import RedisServer
from tests.dashboard.conftest import Dashboard
from tests.faults.faults import frozen, restart_redis
from tests.support.draining import DUE, kubectl, protect
from tests.support.maintenance import config_text, cycle, use
from tests.support.names import DATA, IN_MAINTENANCE, OPERATIONAL, PROFILE_LABEL, REQUIRED, STATE_LABEL
from tests.support.receiver import Receiver
from tests.support.rig import own_rig, until

READ = """
const all = (selector) => [...document.querySelectorAll(selector)];
return {
  outdated: !document.getElementById("outdated").hidden,
  old: Boolean(document.getElementById("old")),
  said: document.getElementById("status").textContent.replace(/\\s+/g, " ").toLowerCase(),
  well: Boolean(document.querySelector(".headline.well")),
  queues: all("#queues tbody tr").map((row) => [...row.children].slice(0, 5).map((each) => each.textContent)),
  total: parseInt(document.getElementById("page-selection")?.textContent ?? 0),
  processes: all("#workers tbody th").map((each) => each.textContent),
  nodes: all(".grid .cell").map((each) => each.title.split(/[:,] /).slice(0, 2)),
};"""
TABS = (
    "/nodes",
    "/0/view/queues",
    "/0/view/jobs/sync/failed/8/asc/1",
    "/0/view/jobs/sync/queued/8/asc/1",
    "/0/view/workers",
)
MARKS = {None: "unmanaged", OPERATIONAL: "not due", REQUIRED: "waiting", IN_MAINTENANCE: "in maintenance"}
BROKEN = {"cluster.k8s.io/machine": "missing"}


class Tabs:
    """Each page stays open in a window of its own, and is never reloaded."""

    def __init__(self, rig, browser, url):
        self.rig, self.browser, self.handles = rig, browser, {}
        for path in TABS:
            browser.switch_to.new_window("window")
            browser.get(url + path)
            self.handles[path] = browser.current_window_handle

    def read(self, path):
        self.browser.switch_to.window(self.handles[path])
        return self.browser.execute_script(READ)

    def differences(self, path):
        page, status = self.read(path), self.rig.status()
        sizes = status["queues"]
        parts = (part for text in status["problems"] for part in text.replace("`", "").lower().split("; "))
        page["unsaid"] = [part for part in parts if part not in page["said"]]
        wanted = {"outdated": False, "unsaid": [], "well": not (status["problems"] or page["old"])}
        if path == "/nodes" and not page["old"]:
            wanted["nodes"] = [
                [name_of(node), MARKS[labels_of(node).get(STATE_LABEL)]]
                for node in self.rig.kube.items(NODES)
            ]
        elif path.endswith("queues"):
            states = ("waiting", "running", "delayed", "failing")
            wanted["queues"] = [
                [name, *(str(size[state]) for state in states)] for name, size in sizes.items()
            ]
        elif "jobs" in path:
            wanted["total"] = sizes["sync"]["failing" if "failed" in path else "waiting"]
        elif path.endswith("workers"):
            wanted["processes"] = [role["id"] for role in status["roles"]]
        return {name: (page[name], value) for name, value in wanted.items() if page[name] != value}

    def agree(self):
        for path in TABS:
            until(lambda path=path: not self.differences(path))

    def all_say(self, what, value=True):
        for path in TABS:
            until(lambda path=path: self.read(path)[what] == value)


@pytest.mark.long
def test_open_pages_through_an_incident(browser):
    with own_rig() as rig:
        use(rig, config_text({"default": cycle()}), stalledAfter="1h")
        rig.fleet.add_crd(small_crd(MACHINES, "Machine", "Namespaced"))
        relay = rig.relay
        watcher, worker, _ = rig.start()
        tabs = Tabs(rig, browser, Dashboard(rig).url)
        for number in range(20):
            rig.fleet.add_node(f"broken-{number:02}", DUE if number < 2 else None, BROKEN)
        until(lambda: len(rig.queue().failing) == 20)
        tabs.agree()

        worker.kill()
        until(lambda: len(rig.status()["roles"]) == 2)  # Until then, its last request may still claim a key.
        for number in range(60):
            rig.fleet.add_node(f"new-{number:02}")
        until(lambda: len(rig.queue().waiting) >= 60)
        tabs.agree()

        with frozen(watcher):
            rig.fleet.delete("new-00")
            tabs.all_say("old")
        rig.start("work")
        with frozen(rig.redis_process):
            tabs.all_say("outdated")
        tabs.all_say("outdated", False)
        rig.redis_process.kill()
        tabs.all_say("outdated")
        restart_redis(rig)
        until(lambda: len(rig.queue().failing) == 20)
        tabs.agree()

        # The old primary stays up with every connection open, and still answers reads.
        server = RedisServer(rig.directory)
        server.url, server.password = (
            server.url.replace(server.password, rig.redis_server.password),
            rig.redis_server.password,
        )
        rig.enter_context(server.running())
        rig.redis.replicaof("127.0.0.1", free_port())
        relay.target = server.port
        rig.configure(maintenance={"file": "maintenance.yaml"}, stalledAfter="1h")
        rig.fleet.add_node("after-the-failover")
        until(lambda: len(rig.queue().failing) == 20)
        tabs.all_say("old", False)
        tabs.agree()


def test_failing_keys_can_be_paged_found_followed_and_requeued(rig, open_dashboard, browser):
    rig.fleet.add_crd(small_crd(MACHINES, "Machine", "Namespaced"))
    for number in range(20):
        rig.fleet.add_node(f"n-{number:02}", None, {"cluster.k8s.io/machine": f"m-{number}"})
    rig.start()
    until(lambda: len(rig.queue().failing) == 20)
    dashboard = open_dashboard()
    pages = [
        dashboard.request(f"/0/data/jobs/sync/failed/8/{order}/{n}.json").json()
        for order in ("asc", "dsc")
        for n in (1, 2, 3)
    ]
    assert [len(page["jobs"]) for page in pages] == [8, 8, 4] * 2
    finished = dashboard.request("/0/data/jobs/sync/finished/500/asc/1.json").json()["jobs"]
    assert [job for job in finished if set(job["result"].values()) == {"failed"}] == []

    browser.get(f"{dashboard.url}/0/view/jobs/sync/failed/8/asc/2")
    browser.execute_script(
        "document.querySelector('#jobs details').open = true; document.querySelector('#jobs summary').focus()"
    )
    browser.click("#empty-btn")
    browser.shows("No key is lost or stopped")
    browser.click("#confirmation-modal-yes")
    browser.shows("Deleted 8 job records. The keys are as they were")
    browser.click("#outcome-close")
    assert rig.redis.zcard("rq:failed:sync") >= 12
    assert "Deleted" not in browser.execute_script("return document.body.innerText")
    browser.execute_script("document.querySelector('#jobs summary').focus()")
    as_of = "return document.getElementById('as-of').textContent"
    for _ in range(2):
        before = browser.execute_script(as_of)
        until(lambda before=before: browser.execute_script(as_of) != before)
    browser.shows("20 in all. Page 2 of 3")
    assert (
        browser.execute_script(
            "return document.querySelector('#jobs details').open && document.activeElement.tagName"
        )
        == "SUMMARY"
    )
    browser.type("[name=find]", "n-07\n")
    browser.shows("1 in all")
    browser.shows("Requeue the 1 shown")

    rig.cli("requeue", "--failed")
    job = until(
        lambda: (
            dashboard.request(f"/0/view/job/{(id := rig.queue().failing['machine/n-07']['job'])}").status
            == 200
            and id
        )
    )
    browser.get(f"{dashboard.url}/0/view/job/{job}")
    since = re.search(r"Since\s+(\S+):", browser.execute_script("return document.body.innerText"))[1]
    browser.click("#requeue-job-btn")
    for text in ("Requeued machine/n-07", "State\nfailing", since):
        browser.shows(text)
    rig.fleet.add_machine("m-7")
    browser.shows("it is not queued, and is not failing")


def test_a_wrong_address_gets_a_plain_message(rig, open_dashboard):
    dashboard = open_dashboard()
    jobs = [
        "sync/failed/0/asc/1",
        "sync/failed/8/asc/0",
        "sync/failed/99999/asc/1",
        "sync/typo/8/asc/1",
        "typo/failed/8/asc/1",
        "sync/failed/8/up/1",
    ]
    paths = [
        *(f"/0/view/jobs/{each}" for each in jobs),
        *(f"/0/data/jobs/{each}.json" for each in [*jobs, "sync/failed/x/asc/-1"]),
    ]
    paths += [
        "/7/view/queues",
        "/0/view/job/a:b",
        "/0/view/job/%00",
        "/0/data/job/gone.json",
        "/nodes/nobody",
        "/typo",
        "/keys/typo/x",
        "/nodes?span=soon",
        "/nodes?pin=1000000000-9999999999",
        "/nights/2026-02-30",
        "/nights/0001-01-01/visits.csv",
        "/act/typo",
        "/act/skip",
        "/act/pause?scope=typo.x",
        "/act/pause?scope=all.web",
        "/act/pause?scope=.web",
        "/act/expedite?selector=a in (",
    ]
    assert {
        path: status for path in paths if not 400 <= (status := dashboard.request(path).status) < 500
    } == {}
    for path in (
        "/job/gone/requeue",
        "/keys/requeue?key=typo",
        "/keys/requeue?node=typo",
        "/queue/sync/typo/empty",
    ):
        assert dashboard.request(path, "POST").json()["message"]
    for path, text in (
        ("/0/view/jobs/sync/failed/8/asc/9", "There is no page 9"),
        ("/0/view/jobs", "No keys."),
        ("/nodes?filter=a in (", "is not a label selector"),
        ("/keys/typo/x", "There is no such key"),
        ("/nodes?filter=typo", "No node has that in its name"),
    ):
        assert text in dashboard.request(path).data.decode()


def test_budgets_rollouts_and_drains_without_asking_other_servers(rig, open_dashboard, browser):
    prometheus = rig.enter_context(closing(Receiver()))
    prometheus.reply = lambda _: (200, {"data": {"resultType": "vector", "result": [{"value": [0, "0"]}]}})
    checks = {
        "turns": (
            "stagger",
            {"duration": "1h", "leaseName": "l", "leaseNamespace": "default", "parallel": 3},
        ),
        "zone": ("maxMaintenance", {"max": 1, "groupBy": "zone", "profile": "default"}),
        "quiet": ("prometheusInstant", {"url": prometheus.url, "query": "q", "expr": "value == 0"}),
        "calm": ("noneOverdue", {"after": "1s"}),
        "lock": ("hasLabel", {"key": "lock"}),
        "room": ("maxMaintenance", {"max": 100}),
    }
    text = config_text(
        {"default": cycle("turns && zone && quiet && !lock", enter="drain"), "other": cycle("calm && room")},
        checks,
    )
    use(rig, text, {"maxNotReady": "50%"})
    for name, labels in {
        "a-1": DUE,
        "b-1": DUE,
        "b-2": DUE | {"lock": ""},
        "c-1": {"size": "9"},
        "d-1": DUE | {PROFILE_LABEL: "other"},
        "e-1": {PROFILE_LABEL: "defualt"},
    }.items():
        rig.fleet.add_node(name, labels | {"zone": name[0]})
    rig.fleet.report("c-1", "False")
    rig.fleet.add_pod("db", "a-1", {"labels": {"app": "db"}})
    protect(rig, "quorum", {"app": "db"})
    roles = rig.start()
    until(lambda: rig.events("DrainBlocked") and "is halted" in str(rig.status()["problems"]))
    rig.settle()
    roles[1].send_signal(signal.SIGSTOP)  # From here on, any request would be the dashboard's.
    proxy, queries = rig.proxy, len(prometheus.requests)
    dashboard = open_dashboard()

    browser.get(f"{dashboard.url}/nodes?group=zone")
    for shown in (
        "turns 2 of 3 (Lease l)",
        "zone 1 of 1 (profile default, zone=a) a-1",
        "zone 0 of 1 (profile default, zone=c)",
        "calm halts the rollout",
        "maintenance.maxNotReady 1 NotReady of 3 outside maintenance, at most 50% c-1",
        "0 done, 2 in maintenance, 1 waiting, 1 not due",
        "held by: lock is true",
        "Blocked: b-2: lock is true",
        "nothing is done for: e-1",
        "zone=b: 2",
    ):
        browser.shows(shown)
    assert "(profile default, zone=d)" not in browser.page_source
    marks = """return [...document.querySelectorAll('.grid .cell')].map(
        cell => [cell.title, getComputedStyle(cell, '::before').content])"""
    assert browser.execute_script(marks)[3:5] == [
        ["c-1: not due, NotReady", '"✕"'],
        ["d-1: in maintenance, failed or overdue", '"✕"'],
    ]
    history = r"/api/v1/namespaces/queueworker/configmaps($|/queueworker-\w+-\d+)"
    forecast = r"\S+/(pods|poddisruptionbudgets|leases/l-\d)(\?limit=\d+)?$"
    but_history_and_forecast = f"^(?!GET ({history}|{forecast}))"
    requests = len(proxy.seen(but_history_and_forecast))
    for path, shown in (
        ("a-1", "default/db: blocked: PodDisruptionBudget default/quorum"),
        ("b-2", "<- in the way"),
        ("e-1", 'did you mean "default"'),
    ):
        browser.get(f"{dashboard.url}/nodes/{path}")
        browser.shows(shown)
    browser.click("#requeue-node-btn")
    browser.shows("Requeued")
    for selector in ("zone in (a,b),!lock", "size>8", "zone!=a", "lock"):
        shown = re.findall(
            r'<a class="cell [^>]*href="./nodes/([^"]+)',
            dashboard.request(f"/nodes?filter={selector}").data.decode(),
        )
        assert (
            shown == kubectl(rig, "get", "nodes", "-l", selector, "-o", "jsonpath={..metadata.name}").split()
        )
    assert (len(proxy.seen(but_history_and_forecast)), len(prometheus.requests)) == (requests, queries)

    (rig.directory / "maintenance.yaml").write_text(text.replace("max: 100", "max: 120"))
    assert "room 3 of 120" in dashboard.request("/nodes").data.decode()


def test_pauses_deleted_nodes_and_long_names_on_a_phone(rig, open_dashboard, browser):
    use(rig, config_text({"default": cycle()}))
    long_name = "ip-10-123-234-111.eu-central-1.compute.internal.example.com"
    for name in (long_name, "gone"):
        rig.fleet.add_node(name, DUE)
    rig.fleet.add_node("corrupt", None, {DATA: "{"})
    rig.start()
    until(lambda: labels_of(rig.fleet.node("gone")).get(STATE_LABEL) == IN_MAINTENANCE)
    rig.cli("pause", "--node", "gone", "--reason", "why")
    rig.fleet.delete("gone")
    rig.cli("pause", "--sync", "config", "--reason", "why")
    until(lambda: "config is paused by admin" in str(rig.status()["pauses"]))
    for data in ('{"sync.config": null}', '{"sync.config": "why", "nodes.a": "", "profile.defualt": ""}'):
        kubectl(
            rig, "-n", "queueworker", "patch", "configmap", "queueworker-pause", "-p", f'{{"data": {data}}}'
        )
    dashboard = open_dashboard()
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride",
        {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False},
    )
    others = ("/plan", "/nights", f"/act/skip?node={long_name}", "/keys/maintenance/corrupt")
    for path in (*TABS, *others, f"/nodes/{long_name}", "/nodes/gone"):
        browser.get(dashboard.url + path)
        browser.shows("sync config is paused with kubectl-patch since 20")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 360, path
    for text in (
        "maintenance-required -> in-maintenance",
        '"nodes.a" stops nothing',
        'no profile "defualt" (did you mean',
    ):
        browser.shows(text)
    assert [entry["node"] for entry in dashboard.request("/api/v1/info").json()] == ["corrupt", long_name]
    assert "Show older entries" in dashboard.request("/nodes/gone?entries=1").data.decode()


def test_a_refresh_does_not_swallow_a_click(rig, open_dashboard, browser):
    rig.fleet.add_node("n")
    rig.start()
    browser.get(f"{open_dashboard().url}/nodes/n")
    browser.click("#autorefresh-switch")
    browser.shows("Refresh is off")
    browser.on("#requeue-node-btn", lambda button: ActionChains(browser).click_and_hold(button).perform())
    browser.execute_script("served.clear(); return refresh()")
    browser.execute_script("outdated('')")  # A notice that comes or goes moves the button.
    ActionChains(browser).release().perform()
    browser.shows("Requeued")


def test_a_dead_workers_keys_are_lost_and_overdue_ones_wait_and_each_can_be_found(rig, open_dashboard):
    sync, writes = rig.context.queues
    sync.add(["config/a"])
    job = sync.claim("dead", 1).id
    sync.add(["config/b"], delay=600)
    writes.add(["node/c"])
    rig.redis.zadd("qw:sync:leases", {job: 1})
    rig.redis.zadd("qw:sync:delayed", {"config/b": 1}, xx=True)
    sizes = rig.status()["queues"]["sync"]
    assert [sizes[state] for state in ("waiting", "running", "delayed")] == [2, 0, 0]
    dashboard = open_dashboard()
    found = dashboard.request("/0/data/jobs/sync/failed/8/asc/1.json?find=/").json()["jobs"]
    assert {row["key"]: row["state"] for row in found} == {
        "config/a": "lost",
        "config/b": "waiting",
        "node/c": "waiting",
    }
    assert (
        dashboard.request(f"/keys/delete-records?job={job}", "POST").json()["message"].startswith("Deleted 0")
    )
    assert dashboard.request("/keys/requeue?key=node/c", "POST").json()["message"] == "Requeued node/c."
