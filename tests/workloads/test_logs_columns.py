"""Which columns are picked up, and how times, costs and vectors are read."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from semcache_lib.errors import SemcacheError
from semcache_lib.workloads.log_cells import clean_text
from semcache_lib.workloads.logs import read_log

MOMENTS = [datetime(2024, 3, 2, 9, 5, tzinfo=UTC), datetime(2024, 3, 14, 17, 30, tzinfo=UTC)]
SECONDS = [moment.timestamp() for moment in MOMENTS]


def column(name, values, **options):
    frame = pd.DataFrame({"query": [f"q{row}" for row in range(len(values))], name: values})
    return read_log(frame, **options).requests[name].tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M",
        "%Y%m%d%H%M%S",
        "%Y%m%d%H%M",
        "%d/%m/%Y %H:%M",
        "%d.%m.%y %H:%M",
        "%m/%d/%Y, %I:%M:%S\u202f%p",
        "%m/%d/%y %I:%M %p",
        "%B %d, %Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S GMT",
    ],
)
def test_spellings_of_a_date_agree(spelling):
    assert column("time", [moment.strftime(spelling) for moment in MOMENTS]) == SECONDS


@pytest.mark.parametrize(
    "values",
    [
        MOMENTS,
        [moment.astimezone(timezone(timedelta(hours=-5))) for moment in MOMENTS],
        ["2024-03-02T11:05:00+02:00", "2024-03-14T17:30:00"],
        ["Sat Mar 02 2024 10:05:00 GMT+0100 (Central European Time)", "14 MAR 2024 17:30"],
        [int(second) * 1_000 for second in SECONDS],
        [int(second) * 1_000_000_000 for second in SECONDS],
        [f"{second:.0f},0" for second in SECONDS],
    ],
)
def test_zones_and_units_agree(values):
    assert column("time", values) == SECONDS


def test_a_date_and_a_time_of_day_are_joined():
    frame = pd.DataFrame(
        {"query": ["a", "b"], "Date": ["02/03/2024", "14/03/2024"], "Time": ["9:05", "17:30"]}
    )
    assert read_log(frame).requests["time"].tolist() == SECONDS


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("time", ["01/01/2024", "01/02/2024"], "Row 2 has '01/02/2024'.*day or the month"),
        ("time", ["13/01/2024", "01/14/2024"], "not a full date"),
        ("time", ["24-03-14", "24-03-15"], "day or the year"),
        ("time", ["2024-13-01 10:00"], "not a full date"),
        ("time", ["2024-03-14 09:30 CST"], "time zone"),
        ("time", ["2024-03-14 09:30 UTC+1"], "time zone"),
        ("time", ["10:30 01/02/2024"], "not a full date"),
        ("time", ["09:30", "10:00"], "not a full date"),
        ("time", ["2024-03-14", "yesterday"], "Row 2"),
        ("time", [45365.39, 45366.5], "count of days"),
        ("time", ["1.71041E+09"], "rounded"),
        ("time", [1.0, 2.0, np.inf], "Row 3"),
        ("cost", ["1,234", "2"], "decimal or a thousands mark"),
        ("cost", ["0,5", "0.5"], "not an amount"),
        ("cost", [1, -1], "Row 2"),
        ("cost", ["#DIV/0!"], "not an amount"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_until_the_column_is_left_out(name, values, cause):
    frame = pd.DataFrame({"query": "hi", name: values})
    with pytest.raises(SemcacheError, match=cause):
        read_log(frame)
    assert list(read_log(frame, **{f"{name}_column": "none"}).requests) == ["text"]


@pytest.mark.parametrize(
    "values",
    [
        ["$1,250.75", "0.002", "n/a"],
        ["1.250,75 €", "0,002", ""],
        ["1 250,75", "2E-03", None],
        [1250.75, 0.002, np.nan],
    ],
)
def test_spellings_of_a_cost_agree(values):
    assert column("cost", values) == [1250.75, 0.002, 0]


def test_the_sort_is_stable_and_vectors_follow_their_rows():
    times = np.random.default_rng(0).integers(0, 5, 200)
    frame = pd.DataFrame({"ts": times, "query": range(200), "e": [f"[{row}, 1]" for row in range(200)]})
    log = read_log(frame.set_axis([7] * 200), vector_column="e")
    order = sorted(range(200), key=times.__getitem__)
    assert log.requests["text"].tolist() == [str(row) for row in order]
    assert log.vectors.tolist() == [[row, 1] for row in order]


def test_vectors_need_no_text():
    log = read_log(pd.DataFrame({"e": [np.ones(2), [1, 2], "[3. 4.]"]}), vector_column="e")
    assert log.vectors.tolist() == [[1, 1], [1, 2], [3, 4]]
    assert log.requests.shape == (3, 0)


@pytest.mark.parametrize("bad", [[1], None, "", "0,1;0,2", "[1, ... 2]", [[1, 2], [3, 4]]])
def test_a_bad_vector_is_refused_with_its_row(bad):
    with pytest.raises(SemcacheError, match="Row 2 of column 'e'"):
        read_log(pd.DataFrame({"e": [[1, 2], bad]}), vector_column="e")


def test_labels_are_used_only_when_named():
    frame = pd.DataFrame({"query": list("abcd"), "label": [1.0, None, 2.0, 1.0]})
    unasked = read_log(frame)
    assert "label" not in unasked.requests
    assert any("'label' is not used" in note for note in unasked.notes)
    asked = read_log(frame, label_column="label")
    assert asked.requests["label"].tolist() == ["1", "2", "1"]
    assert "Skipped 1 row: no label (first at row 2)." in asked.notes


def test_durations_do_not_reorder_a_log_unless_named():
    frame = pd.DataFrame({"query": ["a", "b"], "time": [0.9, 0.2]})
    assert read_log(frame).requests.to_dict("list") == {"text": ["a", "b"]}
    assert read_log(frame, time_column="time").requests["text"].tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("scope_column", "groups"),
    [
        (None, [0, 1, 2, 3]),
        ("tenant", [0, 1, 2, 1]),
        ("region, tenant", [0, 1, 2, 3]),
        (["region"], [0, 0, 0, 1]),
    ],
)
def test_scopes_combine_without_running_together(scope_column, groups):
    frame = pd.DataFrame(
        {"query": "hi", "tenant": ["a | b", "a", None, "a"], "model": ["c", "b | c", "c", "c"]}
    )
    log = read_log(frame.assign(region=[1, 1, 1, 2]), scope_column=scope_column)
    assert pd.factorize(log.requests["scope"])[0].tolist() == groups


def test_the_text_column_is_not_also_taken_for_a_scope():
    assert list(read_log(pd.DataFrame({"user": ["hi"]}), text_column="user").requests) == ["text"]


def test_scopes_that_differ_in_case_stay_apart_and_are_pointed_out():
    log = read_log(pd.DataFrame({"query": "hi", "tenant": ["acme", "ACME"]}))
    assert log.requests["scope"].nunique() == 2
    assert any("in two ways" in note for note in log.notes)


def test_a_lone_column_of_strings_is_the_text_and_the_frame_is_untouched():
    frame = pd.DataFrame([" hi ", None])
    assert read_log(frame).requests["text"].tolist() == ["hi"]
    assert frame.equals(pd.DataFrame([" hi ", None]))


def test_an_unknown_column_gets_a_suggestion():
    with pytest.raises(SemcacheError, match=r"Unknown label column 'intnet'\. Did you mean 'intent'"):
        read_log(pd.DataFrame({"query": ["a"], "intent": ["b"]}), label_column="intnet")


def test_clean_text_keeps_everything_else():
    assert clean_text(" a\0é\udc80 👍") == " aé? 👍"
