"""Chats, and the exports of gateways and tracers. The records are made up, in their layouts."""

import json

import numpy as np
import pandas as pd
import pytest

from semcache_lib.errors import SemcacheError
from semcache_lib.workloads.logs import read_log

NOON = 1710417600.0  # 2024-03-14 12:00 UTC


def said(role, content, **more):
    return {"role": role, "content": content, **more}


ASK = [said("system", "Be brief."), said("user", "What is a heap?")]
REPLY = {"choices": [{"message": said("assistant", "A tree.")}]}
LITELLM = {"messages": ASK, "startTime": NOON, "model": "m", "end_user": "u", "response_cost": 0.5}
LANGFUSE = {
    "input": json.dumps(ASK),
    "start_time": "2024-03-14 12:00:00.000",
    "user_id": "u",
    "total_cost": 0.5,
}
EXPORTS = {
    "chat": ([{"messages": [*ASK, said("assistant", "A tree.")]}], "", {"response": "A tree."}),
    "batch": ([{"custom_id": "1", "body": {"model": "m", "messages": ASK}}], "m | ", {}),
    "responses": (
        [{"custom_id": "1", "body": {"model": "m", "instructions": "Be brief.", "input": "What is a heap?"}}],
        "m | ",
        {},
    ),
    "litellm": (
        [
            LITELLM | {"status": "success", "response": REPLY},
            LITELLM | {"status": "failure"},
            LITELLM | {"call_type": "aembedding"},
            LITELLM | {"messages": [said("user", "redacted-by-litellm")]},
        ],
        "u | m | ",
        {"time": NOON, "cost": 0.5, "response": "A tree."},
    ),
    "langfuse": (
        [
            LANGFUSE | {"type": "SPAN"},
            LANGFUSE | {"type": "GENERATION", "output": json.dumps(said("assistant", "A tree."))},
        ],
        "u | ",
        {"time": NOON, "cost": 0.5, "response": "A tree."},
    ),
    "helicone": (
        [
            {
                "request_body": {"model": "m", "system": "Be brief.", "messages": ASK[1:]},
                "request_created_at": "2024-03-14T12:00:00Z",
                "request_user_id": "u",
                "response_body": said("assistant", [{"type": "text", "text": "A tree."}]),
            }
        ],
        "u | m | ",
        {"time": NOON, "response": "A tree."},
    ),
}


def requests(*chats, **options):
    return read_log(pd.DataFrame({"messages": list(chats)}), **options).requests


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("export", EXPORTS)
def test_exports_need_no_options(tmp_path, export, suffix):
    records, scope, expected = EXPORTS[export]
    path, frame = tmp_path / f"log.{suffix}", pd.DataFrame(records)
    if suffix == "jsonl":
        path.write_text("\n".join(map(json.dumps, records)))
    elif suffix == "csv":
        frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list | dict) else cell).to_csv(path)
    else:
        frame.to_parquet(path)
    log = read_log(path)
    scope += requests(ASK)["scope"][0]
    assert log.requests.to_dict("records") == [{"text": "What is a heap?", "scope": scope, **expected}]
    assert sum(note.startswith("Skipped 1 row") for note in log.notes) == len(records) - 1


@pytest.mark.parametrize(
    "cell",
    [
        "hi",
        said("user", "hi"),
        {"messages": [said("User", [{"type": "text", "text": "hi"}])]},
        {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]},
        [{"from": "human", "value": "hi"}],
        [{"type": "human", "content": "hi"}],
    ],
)
def test_shapes_of_one_message_agree(cell):
    assert requests(cell).to_dict("list") == {"text": ["hi"]}


def test_json_that_is_not_a_chat_is_the_query_itself():
    texts = ['{"input": 3, "unit": "kg"}', '{"role": "admin"}', "[INST] hi", "[1,2]"]
    assert requests(*texts, "[]", "{}", {})["text"].tolist() == texts


def test_whatever_else_could_change_the_answer_is_in_the_context():
    follow_up = said("user", "and in Python?")
    call = said("assistant", None, tool_calls=[{"id": "1"}])
    chats = [
        [follow_up],
        [said("user", "Sort in C"), said("assistant", "qsort"), follow_up],
        [said("user", "Hash in C"), said("assistant", "qsort"), follow_up],
        [follow_up, call, said("tool", "3")],
        [follow_up, call, said("tool", "4")],
        [follow_up, call, said("user", [{"type": "tool_result", "content": "4"}])],
        *([said("user", [{"text": "and in Python?"}, {"image_url": name}])] for name in "ab"),
        {"messages": [follow_up], "tools": [{"name": "run"}]},
        {"model": "m", "input": "and in Python?", "previous_response_id": "r1"},
    ]
    found = requests(*chats, *chats)
    assert set(found["text"]) == {"and in Python?"}
    assert found["context"][0] == ""
    assert pd.factorize(found["context"])[0].tolist() == [*range(len(chats))] * 2


def test_different_questions_after_one_conversation_share_a_context():
    before = [said("user", "Sort in C"), said("assistant", "qsort")]
    assert (
        requests([*before, said("user", "Why?")], [*before, said("user", "How so?")])["context"].nunique()
        == 1
    )


def test_a_conversation_column_gives_follow_ups_a_context():
    frame = pd.DataFrame(
        [
            (1, "user", "Why?", 4),
            (2, "user", "Why?", 5),
            (1, "assistant", "qsort", 3),
            (1, "user", "Sort in C", 1),
            (2, "user", "Hash in C", 2),
        ],
        columns=["conversation_id", "role", "content", "ts"],
    )
    found = read_log(frame).requests
    assert found["text"].tolist() == ["Sort in C", "Hash in C", "Why?", "Why?"]
    assert pd.factorize(found["context"])[0].tolist() == [0, 0, 1, 2]


def test_system_prompts_are_scopes_until_none_is_asked_for():
    frame = pd.DataFrame({"messages": [ASK, [said("developer", "Rhyme."), ASK[1]], ASK[1:]], "team": "t"})
    scopes = read_log(frame, scope_column="team").requests["scope"]
    assert scopes.nunique() == 3
    assert "Rhyme" not in "".join(scopes)
    assert "scope" not in read_log(frame, scope_column="none").requests


def test_dotted_paths_reach_into_objects_lists_and_json_strings():
    frame = pd.DataFrame({"event": [{"asked": ["a", "b"], "meta": '{"intent": "x"}'}, {"asked": []}]})
    log = read_log(frame, text_column="event.asked.-1", label_column="event.meta.intent")
    assert log.requests.to_dict("list") == {"text": ["b"], "label": ["x"]}


def test_a_cell_is_spelt_as_json_or_refused():
    cells = [{"b": np.arange(2), "a": np.float32(1)}, {"a": 1.0, "b": (0, 1)}]
    assert requests(*cells)["text"].tolist() == ['{"a": 1.0, "b": [0, 1]}'] * 2
    with pytest.raises(SemcacheError, match="cannot be written as JSON"):
        requests({1: "a", "b": 2})


@pytest.mark.parametrize(
    "skipped", [{"role": "system"}, {"role": "assistant"}, {"intent": None}, {"ts": None}], ids=str
)
def test_a_skipped_row_is_still_part_of_its_conversation(skipped):
    row = {"role": "user", "intent": "x", "ts": 1}
    openings = enumerate(["Sort in C", "Hash in C", "Sort in C"])
    rows = [row | {"chat_id": chat, "content": "and in Python?", "ts": 2} for chat in range(5)]
    rows += [row | {"chat_id": chat, "content": text} | skipped for chat, text in openings]
    rows += [row | {"chat_id": 4, "content": "Said later", "role": "assistant", "ts": 3}]
    found = read_log(pd.DataFrame(rows), label_column="intent").requests
    assert pd.factorize(found["context"])[0].tolist() == [0, 1, 0, 2, 2]


def test_a_session_is_a_conversation_unless_an_export_logs_whole_prompts():
    texts = ["Sort in C", "Hash in C", "and in Python?", "and in Python?"]
    frame = pd.DataFrame({"sessionId": [1, 2, 1, 2], "input": texts})
    assert pd.factorize(read_log(frame).requests["context"])[0].tolist() == [0, 0, 1, 2]
    assert "context" not in read_log(frame.assign(start_time=NOON, type="GENERATION")).requests


@pytest.mark.parametrize("holder", ["request", "body"])
def test_a_model_and_user_are_scopes_inside_or_beside_the_text(holder):
    bodies = [{"model": model, "userId": user, "messages": ASK} for model, user in ("ma", "mb", "na", "ma")]
    records = [{holder: body} for body in bodies]
    for frame in (pd.DataFrame(records), pd.DataFrame(records).map(json.dumps), pd.json_normalize(records)):
        for text_column in (None, f"{holder}.messages"):
            scopes = read_log(frame, text_column=text_column).requests["scope"]
            assert pd.factorize(scopes)[0].tolist() == [0, 1, 2, 0]


def test_what_holds_the_text_is_neither_its_scope_nor_its_context():
    frame = pd.DataFrame({"user": [{"conversation": {"text": "hi"}}]})
    assert list(read_log(frame, text_column="user.conversation.text").requests) == ["text"]


@pytest.mark.parametrize(
    ("text", "other"),
    [("input", "chat_history"), ("input", "functions"), ("input", "instruction"), ("instruction", "input")],
)
def test_a_column_that_changes_the_answer_is_context(text, other):
    log = read_log(pd.DataFrame({text: "hi", other: list("aba")}), text_column=text)
    assert pd.factorize(log.requests["context"])[0].tolist() == [0, 1, 0]
    assert f"Column {other!r} is part of the context." in log.notes


@pytest.mark.parametrize("role", ["AI", "bot", "gpt", "model", "developer", "function"])
def test_only_a_user_asks(role):
    frame = pd.DataFrame({"role": ["human", role, "admin"], "content": list("abc")})
    assert read_log(frame).requests["text"].tolist() == ["a", "c"]


def test_tied_messages_run_the_way_that_the_others_do():
    frame = pd.DataFrame({"chat_id": list("aabbb"), "ts": [1, 1, 2, 2, 3], "query": list("pqrst")})
    pd.testing.assert_frame_equal(read_log(frame[::-1]).requests, read_log(frame).requests)
    assert (read_log(frame[:4]).requests["context"] == "").tolist() == [True, False, True, False]
    with pytest.raises(SemcacheError, match=r"newest first, and row 2 .* Sort the rows oldest first"):
        read_log(frame[:4][::-1])


def test_chats_that_pandas_wrote_as_python_are_read_or_counted():
    expected = requests(ASK)
    for cell in (ASK, np.array(ASK), {"messages": ASK, "stream": False}):
        pd.testing.assert_frame_equal(requests(str(cell)), expected)
    for cell in ("[HumanMessage(content='hi')]", str({"messages": np.array(ASK)})):
        with pytest.raises(SemcacheError, match="Python objects, not JSON"):
            requests(cell)
    pasted = ["[{'role': 'user'}] fails. Why?", "{'a': 1}", "{'a'"]
    assert requests(*pasted)["text"].tolist() == pasted
