import pyarrow as pa
from hypothesis import example, given, settings
from hypothesis import strategies as st

from speechbuild.dataset.arrow import table_of

SCHEMA = pa.schema(
    {
        "text": pa.string(),
        "real": pa.float64(),
        "whole": pa.int64(),
        "flag": pa.bool_(),
        "members": pa.list_(pa.struct({"name": pa.string(), "size": pa.int32()})),
    }
)
ROWS = st.fixed_dictionaries(
    {"members": st.lists(st.tuples(st.just("flac"), st.integers(0, 2**31 - 1)), max_size=2)},
    optional={
        "text": st.none() | st.text(st.sampled_from("a\0\né語🙂")),
        "real": st.none() | st.floats(),
        "whole": st.none() | st.integers(-(2**63), 2**63 - 1),
        "flag": st.none() | st.booleans(),
        "unlisted": st.just(1),
    },
)


@settings(max_examples=30, deadline=None)
@given(st.lists(ROWS, max_size=10))
@example([])
@example([{"members": [], "real": -0.0, "flag": at % 3 == 0} for at in range(20)])
def test_a_table_is_the_one_that_pyarrow_makes(rows):
    table = table_of(rows, SCHEMA)
    table.validate(full=True)
    assert table.schema == SCHEMA
    assert repr(table.to_pylist()) == repr(pa.Table.from_pylist(rows, SCHEMA).to_pylist())
