"""What releases have stored on Nodes, and the one module that knows it."""

import re
from pathlib import Path

from queueworker.syncs.maintenance.record import Drained, NodeRecord
from tests.support.names import CHAINS, CORDON, DATA, DRAINED, IN_MAINTENANCE, PLACE, STATE_LABEL, VISITS

SOURCE = Path(__file__).parents[2] / "queueworker"
AT = "2026-03-09T22:00:00.123456Z"
CHAIN = f'{{"p":{{"triggers":["reboot","mark"],"started":"{AT}","during":"{AT}","agent":"u","failed":"no"}}}}'
ENTRY = f'"Transition":"{AT}","Current":"in-maintenance","Previous":"maintenance-required"'
VERSION_1 = {
    DATA: f'{{"Profiles":{{"p":{{{ENTRY}}}}},"Notifications":{{"slack":"{AT}"}}}}',
    CHAINS: CHAIN,
    PLACE: f'{{"profiles":{{"p":{{"transition":"{AT}","current":"in-maintenance",'
    f'"previous":"maintenance-required"}}}},"drains":{CHAIN},"labels":{{"zone":"a"}},"cordoned":true}}',
    CORDON: "queueworker",
    DRAINED: "!drain",
    VISITS: f'[{{"profile":"p","due":"{AT}","admitted":"{AT}","drained":"{AT}"}}]',
    "queueworker.dev/waves.v1": '{"p":[["canary","!master"]]}',
}
NODE = {
    "metadata": {"labels": {STATE_LABEL: IN_MAINTENANCE}, "annotations": VERSION_1},
    "spec": {"unschedulable": True},
}


def test_version_1_is_read_whole_and_written_the_same():
    record = NodeRecord.read(NODE)
    assert (record.chains["p"].failed, record.place.chains, record.damage) == ("no", record.chains, None)
    assert (record.drained, record.waves) == (Drained("drain", spoiled=True), {"p": [["canary", "!master"]]})
    assert record.written_on({"metadata": {}}) == NODE


def test_what_is_empty_is_removed_and_what_is_not_ours_stays():
    empty = NodeRecord.read({"metadata": {}})._replace(visits=NodeRecord.read(NODE).visits)
    node = NODE | {"metadata": {"annotations": VERSION_1 | {"theirs": "x"}}}
    assert empty.written_on(node)["metadata"]["annotations"].keys() == {DATA, VISITS, "theirs"}


def test_only_the_record_names_its_labels_and_annotations():
    names = re.compile("|".join(map(re.escape, ["cloud.sap/", *VERSION_1])))
    files = [file for kind in ("py", "html", "lua") for file in SOURCE.rglob(f"*.{kind}")]
    assert [file.name for file in files if names.search(file.read_text())] == ["node_record.py"]
