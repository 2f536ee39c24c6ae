import numpy as np
import pandas as pd
import pytest

import semcache_lib as sc


def test_vectors_are_normalised_and_the_callers_are_untouched():
    given = np.array([[3, 4], [0, 2], [6, 8]], np.float32)
    trace = sc.Trace.from_vectors(given, ["a", "b", "c"], labels=[1, 2, 1])
    assert trace.vectors == pytest.approx(np.array([[0.6, 0.8], [0, 1], [0.6, 0.8]]))
    assert (len(trace), len(trace.points), trace.texts, trace.labels.tolist()) == (
        3,
        2,
        ["a", "b", "c"],
        [1, 2, 1],
    )
    assert given[0].tolist() == [3, 4]


def test_a_column_of_lists_is_a_matrix():
    column = pd.Series([[0, 0], [1, 2]], index=[7, 3])
    trace = sc.Trace.from_vectors(column, pd.Series(["a", "b"], index=[7, 3]), normalize=False)
    assert (trace.vectors.tolist(), trace.texts) == ([[0, 0], [1, 2]], ["a", "b"])


def test_selections_and_shuffles_keep_each_request_whole():
    trace = sc.Trace.from_vectors(np.arange(9)[:, None], list("012345678"), normalize=False, times=range(9))
    for part in (trace[2:5], trace[[7, 1]], trace[np.arange(9) % 2 == 0], trace.shuffled(1)):
        assert [str(int(value)) for value in part.vectors[:, 0]] == part.texts
    assert trace.shuffled(1).texts != trace.texts
    assert trace.shuffled(1).times.tolist() == list(range(9))
    assert trace.shuffled(1).points is trace.points


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "empty"),
        (([[1, 0], [np.nan, 1]],), "Vector 1 .* NaN"),
        (([[1, 0], [np.inf, 1]],), "Vector 1 .* infinity"),
        (([[1, 0], [0, 0]],), "Vector 1 .* zero"),
        (([[1, 0], [1]],), "differ in length"),
        (([1, 0],), "one row per request"),
        (([["a", "b"]],), "must be numbers"),
        (([[1, 0]], ["a", "b"]), "1 vectors but 2 texts"),
        (([[1, 0], [0, 1]], None, 3), "2 vectors but 1 labels"),
        (([[1, 0]], [None]), "not strings"),
    ],
)
def test_bad_vectors_are_named(arguments, message):
    with pytest.raises(sc.SemcacheError, match=message):
        sc.Trace.from_vectors(*arguments)


def test_values_beside_vectors_are_cleaned_or_refused():
    assert sc.Trace.from_vectors(np.eye(2), ["a\ud83d", "b"]).texts == ["a?", "b"]
    with pytest.raises(sc.SemcacheError, match="scopes are lists"):
        sc.Trace.from_vectors(np.eye(2), scopes=[["a"], ["b"]])
