import pytest

from queueworker import registry
from queueworker.engine.settings import block_of
from queueworker.errors import UsageError


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "s.yaml").write_text(text)
        return registry.load(tmp_path / "s.yaml")[0]

    return load


@pytest.mark.parametrize("text", ["", "# nothing\n", "masters:\n", "{}"])
def test_an_empty_file_or_section_means_the_defaults(load, text):
    assert load(text).model_dump() == registry.load(None)[0].model_dump()


def test_values_are_read(load):
    settings = load("machines: {enabled: no, matchProviderID: true}\nwatcher: {resync: 1h30m, timeout: 5}")
    machines = block_of(settings, "machines")
    assert (machines.enabled, machines.match_provider_id) == (False, True)
    assert (settings.watcher.resync, settings.watcher.timeout) == (5400, 5)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("writer:\n  inflight: 2", r's.yaml:2: writer.inflight: unknown key \(did you mean "inFlight"'),
        ("writer:\n  inFlight: 0", "s.yaml:2: writer.inFlight: expected greater than or equal to 1"),
        ("writer: {inFlight: true}", "inFlight: expected a valid integer"),
        (
            "masters:\n  selectors:\n  - a\n  - a b",
            r"s.yaml:4: masters.selectors\[1\]: .*not a label selector",
        ),
        ("masters: {selectors: []}", "must not be empty"),
        ("machines: {apis: [cluster.x-k8s.io/v1]}", "expected 'cluster.k8s.io/v1alpha1', "),
        ("machines: {apis: [cluster.x-k8s.io/v1beta1, cluster.x-k8s.io/v1beta2]}", "keep one"),
        ("watcher: {resync: 1w}", "1h30m or 3d"),
        ("namespace: Ops", "not a namespace name"),
        ("namespace: a\nnamespace: b", "s.yaml:2: namespace: written twice"),
        ("- a", "expected a mapping"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, text, problem):
    with pytest.raises(UsageError, match=problem):
        load(text)
