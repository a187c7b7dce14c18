"""The ConfigMaps of the history, on a real API server."""

from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from random import Random

import pytest
from tenacity import retry, retry_if_exception_type

from queueworker.contract import moment
from queueworker.engine.history.book import Book
from queueworker.formats.times import utcnow
from queueworker.kube.failures import Conflict
from queueworker.kube.objects import CONFIG_MAPS

DAY = 86400


def rows(count, first=0, days_ago=0, **fields):
    start = utcnow() - timedelta(days=days_ago)
    times = (
        (number, moment(start + timedelta(milliseconds=number))) for number in range(first, first + count)
    )
    return [{"id": str(number), "time": time} | fields for number, time in times]


def stored(book):
    return [row for part in book.parts() for row in book.open(part)[1]]


def test_savers_that_race_store_each_row_once_and_a_repeat_writes_nothing(rig):
    book, wanted = Book(rig.kube, "queueworker", "visits", keep=DAY), rows(2500)
    save = retry(retry=retry_if_exception_type(Conflict))(book.save)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(save, (wanted[:1500], wanted[500:], wanted[::2])))
    assert sorted(stored(book), key=lambda row: int(row["id"])) == wanted
    before = book.parts()
    book.save(wanted)
    assert book.parts() == before

    book.save([wanted[0] | {"pods": ["b"], "ended": "done"}])
    book.save([wanted[0] | {"pods": ["a", "b"]}])  # An earlier version comes late.
    assert [row for row in stored(book) if row["id"] == "0"] == [
        wanted[0] | {"pods": ["b", "a"], "ended": "done"}
    ]


def test_rows_that_do_not_compress_are_spread_over_parts(rig):
    book, random = Book(rig.kube, "queueworker", "journal", most_rows=10_000), Random(1)
    wanted = [row | {"after": b64encode(random.randbytes(100_000)).decode()} for row in rows(25)]
    book.save(wanted)
    assert stored(book) == wanted


def test_a_book_is_bounded_by_age_and_by_number(rig):
    Book(rig.kube, "queueworker", "visits", keep=99 * DAY).save(
        rows(1000, days_ago=91) + rows(1000, 1000, days_ago=89)
    )
    visits = Book(rig.kube, "queueworker", "visits", keep=90 * DAY)
    visits.save(rows(1, 2000) + rows(1, 3000, days_ago=92))
    assert [row["id"] for row in stored(visits)] == list(map(str, range(1000, 2001)))

    journal, entries = Book(rig.kube, "queueworker", "journal", most_rows=100), rows(300)
    for start in range(0, 300, 20):
        journal.save(entries[start : start + 20])
    kept = stored(journal)
    assert 100 <= len(kept) <= 130
    assert (kept, journal.reach(journal.parts())) == (entries[-len(kept) :], kept[0]["time"])


@pytest.mark.parametrize(
    "damage",
    [
        {"binaryData": {"rows.v1.jsonl.bz2": "QUJD"}},
        {"binaryData": {"rows.v1.jsonl.bz2": None, "rows.v2.jsonl.bz2": "QUJD"}},
        {"metadata": {"labels": None, "annotations": None}},
    ],
    ids=["garbled", "later", "stripped"],
)
def test_a_part_that_cannot_be_read_is_reported_and_left_alone(rig, damage):
    id, book = "queueworker/queueworker-deeds-000001", rig.context.books["deeds"]
    deed = {"key": "person", "action": "retry", "object": "node n"}
    book.save(rows(1, days_ago=1, **deed))
    damaged = rig.fleet.edit(id, damage, CONFIG_MAPS)
    for first in (1, 2):
        Book(rig.kube, "queueworker", "deeds", keep=60).save(rows(1, first, **deed))
    assert rig.kube.get(CONFIG_MAPS, id) == damaged
    listed = rig.cli("journal")
    assert (
        listed.count("retry node n"),
        f"ConfigMap {id} is damaged, or from a later release" in listed,
    ) == (2, True)
    assert [id in text for text in rig.context.library.damage()] == [True]
