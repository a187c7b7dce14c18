import pytest
from hypothesis import given
from hypothesis import strategies as st

from queueworker import logs
from queueworker.formats import yamlfile
from queueworker.formats.selectors import Selector
from queueworker.formats.times import format_duration, parse_duration
from queueworker.kube.patches import difference, merged


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", 0), ("1h30m", 5400), ("0.5s", 0.5), ("-2m", -120), ("1500ms", 1.5), (".5h", 1800)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "1w", "1h 30m", "s", "1m\n", "9" * 400 + "h"])
def test_bad_durations(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@given(st.integers(1, 10**7))
def test_a_printed_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("role", True),
        ("role=", False),
        ("empty=", True),
        ("role == master", True),
        ("role!=master", False),
        ("other!=x", True),
        ("!role", False),
        ("role in (a, master),!other", True),
        ("role notin (master)", False),
        ("other notin (x),a.b/c", False),
    ],
)
def test_selectors(selector, matches):
    assert Selector(selector).matches({"role": "master", "empty": ""}) is matches


@given(st.text(" ,()!=/.-abinot", max_size=30))
def test_any_text_is_a_selector_or_is_refused(text):
    try:
        matches = Selector(text).matches({"a": "b"})
    except ValueError as error:
        matches = str(error)
    assert isinstance(matches, bool) or "not a label selector" in matches


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_as_people_save_it(encoding, newline):
    text = "---\nbase: &b {at: 10:30, on: no}\nuse:\n  <<: *b\n  n: 1.10\n  t: True\n  s: !!str 5\n---\n"
    document = yamlfile.parse(text.replace("\n", newline).encode(encoding), "f")
    assert document.data["use"] == {"at": "10:30", "on": "no", "n": 1.1, "t": True, "s": "5"}
    assert document.data["use"]["n"].text == "1.10"
    assert document.line(("use", "t")) == 6


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("a: 1".encode("utf-16")[:-1], "f:1: not UTF-8 text .*save the file as UTF-8"),
        ("a: ééé\n\x1b[0m".encode(), r"f:2: the control character U\+001B"),
        (b"a:\n\tb: 1", "f:2: .*spaces, not tabs"),
        (b"a: 1\n---\nb: 2", "f:3: a second YAML document"),
        (b"a: 1\nb: caf\xe9", "f:2: not UTF-8"),
        ("a:\xa01\nb: 2".encode(), "no-break space"),
        ("a:\n  b:\xa01".encode(), "f:2: .*no-break space"),
        (b"a: {{ x }}", "f:1: .*quote values"),
        (b"[" * 5000, "nested deeper"),
        (b"a: &a [*a]", "check the aliases"),
        (
            b"a0: &a0 [1]\n"
            + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(30)),
            "aliases",
        ),
        (b"#" * (2 << 20), "larger than"),
    ],
    ids=range(12),
)
def test_bad_yaml(content, problem):
    with pytest.raises(yamlfile.YamlError, match=problem):
        yamlfile.parse(content, "f")


MAPS = st.dictionaries(st.sampled_from("abc"), st.text(max_size=1) | st.lists(st.integers(0, 1), max_size=1))


@given(MAPS, MAPS)
def test_a_difference_leads_from_one_to_the_other(before, after):
    patch = difference({"m": before}, {"m": after})
    assert merged({"m": before}, patch) == {"m": after}
    assert bool(patch) == (before != after)


def test_credentials_in_urls_are_hidden():
    assert logs.redact("at redis://u:p@ss@host/0?password=x y") == "at redis://***@host/0?password=*** y"
