"""From a sheet or a judge to a decision."""

import pandas as pd
import pytest

import semcache_lib as sc


def same_meaning(query, cached_query, response):
    assert response == f"answer {cached_query.split()[1]}"
    return query.split()[1] == cached_query.split()[1]


def unlabelled(log):
    return sc.load(log, vector_column="embedding")


def marked_sheet(trace, path, **options):
    sheet = pd.read_csv(sc.advise(trace, **options).write_sheet(path))
    right = map(same_meaning, sheet["query"], sheet["cached_query"], sheet["cached_response"])
    return sheet.assign(correct=["Yes" if each else "no" for each in right])


@pytest.fixture(scope="module")
def trace(make_log):
    return unlabelled(make_log())


@pytest.fixture(scope="module")
def sheet(trace, tmp_path_factory):
    return marked_sheet(trace, tmp_path_factory.mktemp("sheet") / "sheet.csv")


def test_marks_lead_to_a_threshold_that_the_hidden_labels_bear_out(make_log, trace, sheet):
    advice, labels = sc.advise(trace, marks=sheet), make_log().intent.to_numpy()
    run = sc.simulate(trace, advice.policy, cosine=advice.cosine, capacity=advice.capacity)
    assert advice.safe and advice.hit_rate > 0.4 and 149 <= len(sheet) <= 600
    assert (labels[run.hit] != labels[run.outcomes.served_by[run.hit]]).mean() <= 0.02


def test_a_sheet_reads_the_same_however_it_was_saved(trace, sheet, tmp_path):
    shuffled = sheet.sample(frac=1, random_state=0)
    shuffled.rename(columns=str.upper).to_csv(tmp_path / "a.csv", sep=";", index=False, encoding="utf-8-sig")
    shuffled.assign(correct=shuffled.correct == "Yes")[["correct", "pair"]].to_excel(tmp_path / "b.xlsx")
    expected = sc.advise(trace, marks=sheet).to_dict()
    assert [sc.advise(trace, marks=tmp_path / name).to_dict() for name in ("a.csv", "b.xlsx")] == [
        expected
    ] * 2


def test_bands_count_by_their_hits_and_not_by_their_marks(trace, sheet):
    bands = sorted(set(sheet.band), reverse=True)
    advice = sc.advise(trace, marks=sheet.assign(correct=sheet.band != bands[0]))
    distances = sc.simulate(trace, "Unbounded", cosine=bands[-1], capacity=1).to_frame().distance.dropna()
    assert advice.tables.thresholds.false_hit_rate.iloc[-1] == pytest.approx(
        (distances < sc.distance_of(bands[0])).mean()
    )


def test_near_misses_fail_by_sheet_and_by_judge(make_log, tmp_path):
    trace = unlabelled(make_log(apart=0.02))
    sheet = marked_sheet(trace, tmp_path / "sheet.csv")
    assert sc.advise(trace, marks=sheet).safe is False
    assert sc.advise(trace, judge=same_meaning).safe is False
    longer = marked_sheet(trace, tmp_path / "longer.csv", pairs=1_000)
    assert sc.advise(trace, marks=longer[longer.correct == "Yes"]).safe is None  # the wrong ones left blank


def test_a_few_marks_certify_nothing_and_survive_in_a_longer_sheet(trace, sheet):
    advice = sc.advise(trace, marks=sheet[:100], pairs=300)
    assert advice.safe is None
    assert len(advice.sample) > len(sheet) and advice.sample.dropna(subset="correct").pair.tolist() == list(
        sheet.pair[:100]
    )


def test_a_judge_reads_each_pair_once(trace):
    asked = []
    advice = sc.advise(trace, judge=lambda *pair: asked.append(pair) or same_meaning(*pair))
    assert advice.safe and len(asked) == len(set(asked)) >= 149
    with pytest.raises(sc.SemcacheError, match="True or False"):
        sc.advise(trace, judge=lambda *pair: "no")


def test_a_marked_sheet_is_never_replaced(trace, sheet, tmp_path):
    advice, path = sc.advise(trace), tmp_path / "sheet.csv"
    assert advice.write_sheet(path) == advice.write_sheet(path) == path
    for marked in (pd.read_csv(path).assign(reviewer="yes"), sheet):
        marked.to_csv(path, index=False)
        before = path.read_bytes()
        assert advice.write_sheet(path).name == "sheet-2.csv" and path.read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda sheet: sheet.assign(correct=None), "No row is marked"),
        (lambda sheet: sheet.assign(correct="x"), "Write yes or no"),
        (lambda sheet: sheet.drop(columns="pair"), "needs the columns"),
        (lambda sheet: sheet.assign(pair=sheet.pair + "0"), "not hits in this log"),
        (lambda sheet: sheet.assign(pair="p1", correct=sheet.index % 2), "contradicts"),
    ],
)
def test_a_sheet_that_cannot_be_trusted_is_refused(trace, sheet, spoil, message):
    with pytest.raises(sc.SemcacheError, match=message):
        sc.advise(trace, marks=spoil(sheet))
