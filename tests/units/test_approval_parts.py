"""Conditions, edits, samples and channels, each by itself."""

import time

import pytest

from approval import boxes, fields, schemas
from approval.channels.base import Wires
from approval.channels.registry import Channels
from approval.conditions import Condition
from approval.policy import Policy
from approval.sheet import Row, Sheet
from connectors.channels.settings import ChannelSettings
from connectors.http.exchange import Reply


@pytest.mark.parametrize(
    ("op", "found", "holds"),
    [("contains", "An URGENT one", True), ("not_contains", ["urgent"], False), ("==", ["urgent"], None)],
)
def test_a_condition_on_text_or_a_list(op, found, holds):
    assert Condition(field="tag", op=op, value="urgent").test({"tag": found}) is holds


@pytest.mark.parametrize(
    ("policy", "remedy"),
    [
        ({"when": [{"field": "country", "op": "in", "value": []}]}, "give a list"),
        ({"quorum": 2, "approvers": ["ana@example.com", "slack"]}, "needs at least 2 approvers"),
    ],
)
def test_a_policy_that_could_never_work_is_refused(policy, remedy):
    with pytest.raises(ValueError, match=remedy):
        Policy.model_validate(policy)


def test_a_box_changes_a_nested_value():
    assert boxes.apply({"lines": [{"count": 1}]}, None, {"field_0": "2"}, fields.Look()) == {"lines": [{"count": 2}]}


def test_a_sample_has_the_shape_of_its_schema():
    parts = {"size": {"enum": ["S", "M"]}, "tags": {"type": "array", "items": {"type": "string"}}, "any": True}
    assert schemas.sample({"properties": parts}) == {"size": "S", "tags": ["sample"], "any": None}


def test_text_becomes_a_list_or_null_where_the_schema_says_so():
    schema = {"properties": {"ids": {"type": "array"}, "fee": {"anyOf": [{"type": "null"}, False]}}}
    assert schemas.coerce({"ids": "[1, 2]", "fee": "null"}, schema) == {"ids": [1, 2], "fee": None}


def test_a_field_that_matches_no_pattern_is_named():
    schema = {"patternProperties": {"^x_": True}, "additionalProperties": False}
    assert schemas.fault({"y": 1}, schema) == "'y' does not match any of the regexes: '^x_'"


def checked(**given):
    wires = Wires(lambda request: Reply(True, 200, text='{"ok": true}'), None, None, None)
    return {c.name: [finding.verdict for finding in c.check(wires)] for c in Channels(ChannelSettings(**given))}


def test_channels_say_what_is_not_set_up():
    assert checked() == {"mail": ["off"], "slack": ["off"], "webhook": []}
    assert checked(slack={"bot_token": "xoxb-1", "api_url": "http://127.0.0.1:9"})["slack"] == ["ok", "warning"]


def test_a_channel_that_cannot_change_a_message_says_so():
    assert Channels().of("webhook:teams").update({}, ["ref"], None).outcome == "failed"


def test_the_columns_of_rows_with_very_many_values_are_found_at_once():
    orders = [{"to": name, "lines": list(range(10_000))} for name in ("Ana", "Ben")]
    rows = [Row(f"eff_{n}", n, "post", "", o, fields.Look(), "planned", None, list) for n, o in enumerate(orders)]
    began = time.thread_time()
    assert [column.label for column in Sheet(rows, is_batch=True).columns] == ["To"]
    assert time.thread_time() - began < 2
