from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.mcp.events import EventReader

LINES = [
    "\ufeffretry: 250",
    ": hello",
    "id: 1",
    "data:",
    "",
    "data: Zürich",
    "data:  two",
    "id: 2",
    "",
    "id: 3",
    "data: cut",
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(["\n", "\r", "\r\n"]), st.sets(st.integers(1, 90)))
def test_a_stream_reads_the_same_wherever_it_is_cut(ending, cuts):
    whole, reader = "".join(line + ending for line in LINES).encode(), EventReader()
    edges = [0, *sorted(cuts), len(whole)]
    events = [data for start, end in pairwise(edges) for data in reader.feed(whole[start:end])]
    assert (events, reader.last_id, reader.retry) == (["Zürich\n two"], "2", 0.25)
