import json
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queueworker.syncs.maintenance.languages.expressions import Expression
from queueworker.syncs.maintenance.languages.interpolation import interpolate
from queueworker.syncs.maintenance.languages.templates import Template
from queueworker.syncs.maintenance.record.node_record import NodeRecord
from tests.support.names import DATA


def soup(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map("".join)


def refused_or(use):
    try:
        return use()
    except ValueError as error:
        return str(error)


LOGIC = st.recursive(
    st.sampled_from("abc"),
    lambda inner: (
        inner.map("!{}".format)
        | inner.map("({})".format)
        | st.tuples(inner, st.sampled_from(["&&", " || ", "\n&& "]), inner).map("".join)
    ),
    max_leaves=8,
)


@given(LOGIC)
def test_check_expressions_agree_with_python(text):
    python = text.replace("\n", "").replace("&&", " and ").replace("||", " or ").replace("!", " not ")
    for values in product([False, True], repeat=3):
        named = dict(zip("abc", values, strict=True))
        assert Expression(text).holds(named) == eval(python, {}, named)


@given(soup("a", "1", ".", "!", "(", ")", "&&", "|", "<", "=", "-", " ", "é", "²", "٣"), st.booleans())
def test_any_text_is_an_expression_or_is_refused(text, arithmetic):
    assert refused_or(lambda: Expression(text, arithmetic=arithmetic))


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("value > 2", True),
        ("1 + 2 * 3 == 7", True),
        ("-value + 3", False),
        ("value % 2 == 1 && !(value < .5e1)", False),
    ],
)
def test_arithmetic(text, holds):
    assert Expression(text, arithmetic=True).holds({"value": 3}) is holds


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("my-check", "letters, digits and _"),
        ("a b", "expected && or"),
        ("(a", r'expected "\)"'),
        ("__import__('os')", "expected"),
        ("(" * 100 + "a" + ")" * 100, "nested deeper"),
        ("a&&" * 300 + "a", "more than 400"),
        ("a" * 10**6, "longer than"),
    ],
    ids=range(7),
)
def test_bad_expressions(text, problem):
    with pytest.raises(ValueError, match=problem):
        Expression(text)


VARIABLES = {"A": "a", "EMPTY": "", "NAME": "A", "TRICK": "${A}"}.get


@pytest.mark.parametrize(
    ("text", "result"),
    [
        (" ${A} ", "a"),
        ("${EMPTY:http://x:1}", "http://x:1"),
        ("${A:+set}${B:+set}", "set"),
        ("${B:${A}}${${NAME}}", "aa"),
        ("${A:${UNSET}}", "a"),
        ("$A $$ $} $${A}", "$A $ } ${A}"),
        ("${TRICK}", "${A}"),
        ("{{ .State }}: ${A}", "{{ .State }}: a"),
    ],
)
def test_interpolation(text, result):
    assert interpolate(text, VARIABLES) == result


@pytest.mark.parametrize(
    ("text", "problem"),
    [("${EMPTY}", "not set"), ("${B:?why}", "why"), ("${A", "never closed"), ("${" * 99, "deeper")],
)
def test_bad_interpolation(text, problem):
    with pytest.raises(ValueError, match=problem):
        interpolate(text, VARIABLES)


@given(soup("${", "}", ":", "+", "?", "$", "A", "B"))
def test_doubling_each_dollar_makes_any_text_plain(text):
    assert isinstance(refused_or(lambda: interpolate(text, VARIABLES)), str)
    assert interpolate(text.replace("$", "$$"), VARIABLES) == text


CONTEXT = {
    "Node": {"metadata": {"name": "n", "labels": {"k": "<v>"}}},
    "State": "operational",
    "InMaintenance": False,
}


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("{{ .Node.Name }} is {{.State}}", "n is operational"),
        ('{{ index .Node.Labels "k" }}|{{ index .Node.Annotations "}}" }}|{{ .Node.Labels.k }}', "<v>||<v>"),
        ("a \n{{- .InMaintenance -}} \n b{{/* }} */}}", "afalseb"),
        ('{{ if eq .State "x" "y" }}1{{ else if not (ne .Node.Name `n`) }}2{{ else }}3{{ end }}', "2"),
        ("{{ .Node.ObjectMeta.Labels }} {{ .Node.Spec.Unschedulable }}", "map[k:<v>] false"),
    ],
)
def test_templates(text, result):
    assert Template(text).render(CONTEXT) == result


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{{ .Node.Nmae }}", 'did you mean ".Node.Name"'),
        ("{{ .Profile.Current }}", "no field"),
        ("{{ range .Node.Labels }}{{ end }}", '"range" is not supported'),
        ("{{ .State | len }}", "not supported"),
        ("{{ if .State }}", "has no {{ end }}"),
        ("{{ end }}", "has no {{ if }}"),
        ('{{ "' * 3000, "not supported|never closed"),
        ("{{ if .State }}" * 500, "nested deeper"),
    ],
    ids=range(8),
)
def test_bad_templates(text, problem):
    with pytest.raises(ValueError, match=problem):
        Template(text)


@given(
    soup(
        "{{",
        "}}",
        "{{- ",
        " if ",
        " else ",
        " end ",
        " eq ",
        " index ",
        " .State ",
        " .Node.Labels ",
        '"k"',
        "(",
        ")",
    )
)
def test_a_template_that_loads_renders(text):
    template = refused_or(lambda: Template(text))
    assert isinstance(template if isinstance(template, str) else template.render(CONTEXT), str)


NAMES = st.sampled_from(
    ["Profiles", "notifications", "Transition", "Current", "ProfileStates", "LastTransition", "p"]
)
LEAVES = st.sampled_from(
    [None, 1, [], "operational", "2026-03-09T07:41:12.50318764+01:00", "2026-13-01T00:00:00Z"]
)


@given(st.recursive(LEAVES, lambda inner: st.dictionaries(NAMES, inner, max_size=3)))
def test_any_annotation_is_corrupt_or_reads_back(value):
    record = NodeRecord.read({"metadata": {"annotations": {DATA: json.dumps(value)}}})
    rewritten = NodeRecord.read(record.written_on({"metadata": {}}))
    assert (rewritten.profiles, rewritten.notified, rewritten.damage) == (
        record.profiles,
        record.notified,
        None,
    )
