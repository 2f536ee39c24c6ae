"""Files as people save them read like a clean one, or are refused in a line that names the cause."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime

import openpyxl
import pandas as pd
import pytest

from semcache_lib import memory
from semcache_lib.errors import SemcacheError, TooLargeError
from semcache_lib.workloads import limits
from semcache_lib.workloads.logs import read_log

TEXTS = ["NA", "007", 'Hi, is "crème" sweet; or | not?', "two\nlines", "null"]
DATES = [datetime(2024, 3, day, 9, 30) for day in (2, 13, 14, 15, 16)]
COSTS = [0.0025, 1.5, 1250.75, 0.0, 3.0]
HEADER = ["query", "timestamp", "cost", "tenant"]
ROWS = [list(row) for row in zip(TEXTS, DATES, COSTS, [1, 1, 2, 2, 1], strict=True)]
CLEAN = {
    "text": TEXTS,
    "time": [date.replace(tzinfo=UTC).timestamp() for date in DATES],
    "scope": ["1", "1", "2", "2", "1"],
    "cost": COSTS,
}


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **columns):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_log(tmp_path / name, **columns)

    return read


def save_workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "txt": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "xlsx": lambda frame, path: save_workbook(path, log=[HEADER, *frame.to_numpy().tolist()]),
    "parquet": lambda frame, path: frame.set_index("timestamp").to_parquet(path),
    "json": lambda frame, path: frame.to_json(path, orient="records", indent=1, date_format="iso"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_requests_plain_or_gzipped(tmp_path, read, suffix):
    path = tmp_path / f"log.{suffix}"
    WRITERS[suffix](pd.DataFrame(ROWS[::-1], columns=HEADER), path)
    assert read_log(path).requests.to_dict("list") == CLEAN
    assert read(gzip.compress(path.read_bytes()), f"log.{suffix}.GZ").requests.to_dict("list") == CLEAN


GERMAN = [
    [text, f"{date:%d.%m.%Y %H:%M}", str(cost).replace(".", ","), who] for text, date, cost, who in ROWS
]
SAVED = {
    "semicolons and decimal commas": as_csv([HEADER, *GERMAN], delimiter=";"),
    "byte-order mark": "\ufeff" + as_csv([HEADER, *ROWS]),
    "bare carriage returns": as_csv([HEADER, *ROWS], lineterminator="\r", quoting=csv.QUOTE_ALL),
    "sep line": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "title": as_csv([["Queries"], ["Exported", "today"], [], HEADER, *ROWS]),
    "padded title": as_csv([["Queries, March", "", "", ""], HEADER, *ROWS]),
    "blank rows": as_csv([HEADER, *ROWS[:2], [], ["", "", "", ""], [" "], *ROWS[2:]]),
    "header case": as_csv([[" Query", "TIME STAMP", "Cost (USD)", "Tenant ID"], *ROWS]),
    "joined files": as_csv([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "trailing separator": as_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "total": as_csv([HEADER, *ROWS, ["Total", "n/a", "lots", ""]]),
    "decomposed accents": as_csv([HEADER, *ROWS]).replace("è", "e\u0300"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(read, how):
    assert read(SAVED[how]).requests.to_dict("list") == CLEAN


def test_whatever_the_csv_module_writes_is_read_back(read):
    choose = random.Random(0)
    words = ["a", "time", "query", "model", ",", ";", "\t", "|", '"', "\n", " ", "é", "1"]
    for _ in range(150):
        header = ["query", "tenant", "remark"][: choose.randint(1, 3)]
        texts = [f"x{''.join(choose.choices(words, k=6))}x" for _ in range(choose.randint(1, 6))]
        rows = [[text, "a", choose.choice(words)][: len(header)] for text in texts]
        content = as_csv([header, *rows], delimiter=choose.choice(",;\t") if len(header) > 1 else ",")
        assert read(content).requests["text"].tolist() == texts, content


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", 'query\nhi, you\n"a, b"\nx; y, z\n', ["hi, you", "a, b", "x; y, z"]),
        ("a.csv", "query\nbest, model\nhi\ntime\nquestion\n", ["best, model", "hi", "time", "question"]),
        ("a.csv", "query\nbest, model\nhi, you\nno, thanks\n", ["best, model", "hi, you", "no, thanks"]),
        ("a.csv", "March report\n\nquery\nhi, you\n", ["hi, you"]),
        ("a.csv", "Queries\nquery,remark\nhi,x\nbye,y\n", ["hi", "bye"]),
        ("a.csv", "Queries\n\nquery\nhi\n", ["hi"]),
        ("a.csv", "Report\nExported,today\n\nquery,remark\nhi,x\n", ["hi"]),
        ("a.tsv", "\tquery\n0\thi\n1\tbye\n", ["hi", "bye"]),
        ("a.csv", 'id, query\n1, "hi, you"\n', ["hi, you"]),
        ("a.tsv", 'query\tid\n"open\t1\nclose"\t2\n"a" b\t3\n', ['"open', 'close"', '"a" b']),
        ("a.txt", 'time\n"a" b, c\n\nd\u2028e\n[1, 2]\n', ["time", '"a" b, c', "d\u2028e", "[1, 2]"]),
        ("a.txt", 'query\n"a" b\n', ['"a" b']),
        ("a.txt", "Question?\nhi\n", ["Question?", "hi"]),
        ("a.log", '{"prompt": "hi"}\n{"Prompt": "bye"}\n', ["hi", "bye"]),
        ("a.txt", "March report\n\nquery\tid\nhi, you\t1\n", ["hi, you"]),
        ("a.csv", "text\nhi, you\nquestion, answer\n", ["hi, you", "question, answer"]),
        (
            "a.csv",
            "text\nhi\nQuestion, how?\na, b\nc, d\nok\n",
            ["hi", "Question, how?", "a, b", "c, d", "ok"],
        ),
        ("a.csv", "questions\nhi\nText, how?\na, b\nc, d\nok\n", ["hi", "Text, how?", "a, b", "c, d", "ok"]),
        ("a.csv", "query\nhi\n\nquestion\nbye\n", ["hi", "question", "bye"]),
        ("a.csv", "query\nquestion\nbye\n", ["question", "bye"]),
        ("a.csv", ",query\n0,hi\n1,question\n2,bye\n", ["hi", "question", "bye"]),
        ("a.txt", "hi\nQuestion:\tfee?\nbye\n", ["hi", "Question:\tfee?", "bye"]),
        ("a.txt", "hi\nTranslate:\ttext\nbye\n", ["hi", "Translate:\ttext", "bye"]),
        ("a.txt", "Question:\tfee?\nQuestion:\tpay?\n", ["Question:\tfee?", "Question:\tpay?"]),
        ("a.txt", "Question, how?\nhi, you\n", ["Question, how?", "hi, you"]),
        ("a.txt", "hi\nquestion\nok\n", ["hi", "question", "ok"]),
        ("a.txt", "March report\n\nquery\nhi, you\n", ["hi, you"]),
        ("a.txt", "March report\nquery,remark\nhi,x\n", ["hi"]),
        ("a.txt", 'query\n{"a": 1}\n{"a": 2}\n', ['{"a": 1}', '{"a": 2}']),
        ("a.log", 'Server started\n{"prompt": "hi"}\n{"prompt": "bye"}\n', ["hi", "bye"]),
        ("a.log", 'pt": "x"}\n{"prompt": "hi"}\n{"prompt": "bye"}\n', ["hi", "bye"]),
        ("a.json", '["hi", 7]', ["hi", "7"]),
        ("a.json", '{"queries": ["hi", "bye"]}', ["hi", "bye"]),
        ("a.json", pd.DataFrame({"query": list("abcdefghijkl")}).to_json(), list("abcdefghijkl")),
        ("a.json", '{"data": [{"query": "hi"}], "meta": {}}', ["hi"]),
        ("a.jsonl", json.dumps({"query": "a\0b\ud800"}), ["ab?"]),
    ],
)
def test_queries_stay_as_typed(read, name, content, texts):
    assert read(content, name).requests["text"].tolist() == texts


def test_a_named_column_finds_its_header(read):
    log = read("Bericht\nArt;Frage\nmessage;Wie, bitte?\n", text_column="frage")
    assert log.requests["text"].tolist() == ["Wie, bitte?"]


def test_the_sheet_with_the_queries_is_read(tmp_path):
    save_workbook(
        tmp_path / "a.xlsx",
        About=[["Made in March"]],
        Log=[["Title"], [], *([None, *row] for row in [HEADER, *ROWS])],
    )
    log = read_log(tmp_path / "a.xlsx")
    assert log.requests.to_dict("list") == CLEAN
    assert "Of 2 sheets, only 'Log' was read." in log.notes


def test_every_row_is_a_request_or_is_counted(read):
    lines = [
        '{"query": "secret", "ts": 1}',
        "",
        '{"query": " ", "ts": 2}',
        '{"query": "secret"}',
        "3",
        '{"query": "sec',
    ]
    log = read("\n".join(lines), "a.jsonl")
    assert len(log.requests) == 1
    assert {note for note in log.notes if note.startswith("Skipped")} == {
        "Skipped 1 row: blank (first at row 2).",
        "Skipped 1 row: no text from a user (first at row 3).",
        "Skipped 1 row: no time (first at row 4).",
        "Skipped 1 row: not a JSON object (first at row 5).",
        "Skipped 1 row: not valid JSON (first at row 6).",
    }
    assert "sec" not in " ".join(log.notes)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "no requests"),
        ("a.csv", "query,cost\n", "no requests"),
        ("a.csv", "query,cost\n,1\n", "'query' is empty"),
        ("a.csv", "how do I pay\nanswer\nwhere is it\n", "no header, add one"),
        ("a.csv", "kind,words\nmessage,hello\nmessage,bye\n", "'kind', 'words'"),
        ("a.csv", "prompt,question\na,b\n", "'prompt', 'question'"),
        ("a.csv", "query,\nhi, you\n", "Row 2 has 2 cells"),
        ("a.csv", "query,query\na,b\n", "2 columns named 'query'"),
        ("a.csv", "query,tenant\nhi,a\nhi, you,a\n", "Row 3 has 3 cells"),
        ("a.csv", 'query,tenant\nhi,a\n"hi,a\nbye,b\n', "Row 3 has a stray or unclosed quote"),
        ("a.csv", "query\ncafé\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", "query\nhi\n".encode("utf-16"), "not UTF-8"),
        ("a.json", '[\n{"query": "a"},\n{"query": "b"}\n', "not valid JSON"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.csv.gz", gzip.compress(b"query\nhi\n")[:-6], "damaged"),
        ("a.csv.gz", "query\nhi\n", "damaged"),
        ("a.xlsx", "query\nhi\n", "damaged"),
        ("a.parquet", "query\nhi\n", "damaged"),
        ("a.xls", "query\nhi\n", "should end in"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_one_line(read, name, content, cause):
    with pytest.raises(SemcacheError, match=cause) as error:
        read(content, name)
    assert name in str(error.value)
    assert "\n" not in str(error.value)


def test_a_missing_file_gets_one_line(tmp_path):
    with pytest.raises(SemcacheError, match="Check the path"):
        read_log(tmp_path / "absent.csv")


@pytest.mark.parametrize("suffix", WRITERS)
def test_too_many_rows_are_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(limits, "MAX_ROWS", 4)
    WRITERS[suffix](pd.DataFrame(ROWS, columns=HEADER), tmp_path / f"log.{suffix}")
    with pytest.raises(TooLargeError, match="limit of 4 rows"):
        read_log(tmp_path / f"log.{suffix}")


def test_size_is_measured_after_unpacking(read, monkeypatch):
    content = gzip.compress(b"hello\n" * 1_000)
    monkeypatch.setattr(memory, "available_memory", lambda: 10_000)
    with pytest.raises(TooLargeError, match="GB is free"):
        read(content, "a.txt.gz")
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000)
    with pytest.raises(TooLargeError, match="GB unpacked"):
        read(content, "a.txt.gz")


@pytest.mark.parametrize(
    "prefix",
    [
        "2024-03-14 09:00:00,123 INFO ",
        "[2024-03-14T09:00:00Z] ",
        "14/03/2024 09:00\t",
        "Mar  4 09:00:00 web app: ",
        "INFO:root:",
        "ERROR:root:",
        "info: ",
        "\x1b[32mINFO\x1b[0m ",
        "09:00:00.123 [main] INFO app - ",
        "[14/Mar/2024:09:00:00 +0000] ",
        "3/14/2024 9:00:00 AM ",
        "1710406800 ",
        'time="2024-03-14T09:00:00Z" level=info msg=',
        "2024-03-14T09:00:00Z\tINFO\tquery\t",
    ],
)
@pytest.mark.parametrize("query", ["hi", '{"prompt": "hi"}'])
def test_a_servers_stamp_is_not_taken_for_the_query(read, prefix, query):
    lines = f"{prefix}{query}\n" * 2
    with pytest.raises(SemcacheError, match="begin with a time or a log level"):
        read(f"Server started\n{lines}", "a.log")
    assert read(f"query\n{lines}", "a.log").requests["text"].tolist() == [prefix + query] * 2
    assert len(read(f"{lines}Information on fees\nIs 12:00 noon?\n", "a.log").requests) == 4
