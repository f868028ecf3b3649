"""`produce` gives the same table for a file as people save it, or names the line and the cause."""

import csv
import gzip
import io
import itertools
import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest

import every_type
from every_type_json import EVERY_TYPE
from harness import problem_of
from sql_tools import shared_server
from table_tools import rows, types

lake = pytest.fixture(scope="module")(shared_server)
numbers = itertools.count()

CLEAN = 'id,code,price,paid,note\n1,007,1.5,true,"a, ""b""\nc"\n2,12,2,FALSE,é\n3,13,,,\n'
RECORDS = [
    '{"id":1,"code":"007","price":1.5,"paid":true,"note":"a, \\"b\\"\\nc"}',
    '{"id":2,"code":"12","price":2.0,"paid":false,"note":"é"}',
    '{"id":3,"code":"13","price":null,"paid":null,"note":null}',
]


def zstd(data):
    return pyarrow.compress(data, "zstd", asbytes=True)


def parquet(table, **options):
    out = io.BytesIO()
    pyarrow.parquet.write_table(table, out, **options)
    return out.getvalue()


def with_delimiter(delimiter, **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **options).writerows(csv.reader(io.StringIO(CLEAN)))
    return out.getvalue()


class Loader:
    """Produces files, given by name and content, to a topic of its own."""

    def __init__(self, server, folder):
        self.server, self.folder, self.topic = server, folder, f"t{next(numbers)}"

    def __call__(self, files, *flags, **options):
        for name, content in files.items():
            (self.folder / name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        paths = [self.folder / name for name in files]
        return self.server.cli("produce", self.topic, *paths, *flags, **options)

    def records(self):
        return self.server.cli("consume", self.topic).stdout.decode().split("\n")[:-1]

    def objects(self):
        return list(map(json.loads, self.records()))


@pytest.fixture
def load(lake, tmp_path):
    return Loader(lake, tmp_path)


def test_a_csv_file_becomes_typed_columns(lake, load):
    result = load({"a.csv": "id,code,price,at\n1,007,2,2026-03-31 10:00:00+02\n2,8,2.5,\n"})
    assert (result.stdout, result.stderr) == (
        b"Stored 2 records in %s.\n" % load.topic.encode(),
        b"",
    )
    expected = {"id": "long", "code": "string", "price": "double", "at": "timestamptz"}
    assert types(lake, load.topic) == expected
    load({"b.csv": "id,code\n3,9\n"})
    assert rows(lake, load.topic) == [
        {"id": 1, "code": "007", "price": 2.0, "at": datetime(2026, 3, 31, 8, tzinfo=UTC)},
        {"id": 2, "code": "8", "price": 2.5},
        {"id": 3, "code": "9"},
    ]


def test_csv_as_people_save_it(load):
    header, body = CLEAN.split("\n", 1)
    files = {
        "clean.csv": CLEAN,
        "excel.CSV": "\ufeff" + with_delimiter(","),
        "unended.csv": CLEAN[:-1],
        "blank.csv": f"\n{header}\n\n   \n{body},,,,\n\n",
        "mixed.csv": f"{header}\r\n{body}",
        "mac.csv": with_delimiter(",", lineterminator="\r", quoting=csv.QUOTE_ALL),
        "semicolons.csv": with_delimiter(";").replace("1.5", "1,5"),
        "hint.csv": "sep=;\r\n" + with_delimiter(";"),
        "tabs.tsv": with_delimiter("\t"),
        "pipes.csv": with_delimiter("|"),
        "title.csv": "Orders, March\nby shop\n\n" + with_delimiter(";", lineterminator="\n"),
        "padded title.csv": f"Orders,,,,\n,,,,\n{CLEAN}",
        "names.csv": f" id , code,price ,paid,note \n{body}",
        "spaced.csv": CLEAN.replace(",", ", ").replace("a,  ", "a, "),
        "trailing.csv": with_delimiter(",").replace("\r\n", ",\n"),
        "joined.csv": CLEAN.replace("2,12", f"{header}\n2,12"),
        "backslash.csv": CLEAN.replace('""b""', '\\"b\\"'),
        "wide.csv": CLEAN.encode("utf-16"),
        "o'd [1]*.csv": CLEAN,
        "a.csv.gz": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
        "a.csv.zst": zstd(CLEAN.encode()),
    }
    warnings = load(files | {"empty.csv": "", "bare.csv": header}).stderr.decode()
    found = load.records()
    for at, name in enumerate(files):
        assert found[3 * at : 3 * at + 3] == RECORDS, name
    assert len(found) == 3 * len(files)
    assert "title.csv: took 2 lines above the header for a title" in warnings
    assert len(warnings.splitlines()) == 3


def test_seeded_cells_come_back_exactly(load):
    chance = random.Random(7)

    def cell():
        return "x" + "".join(
            chance.choices(['"', ",", ";", "\n", "\n\n", " ", "é", "\\n", "'"], k=4)
        )

    table = [{"a": cell(), "b": cell(), "c": cell()} for _ in range(3000)]
    out = io.StringIO()
    writer = csv.DictWriter(out, "abc", lineterminator="\n")
    writer.writeheader()
    writer.writerows(table)
    load({}, "--input", "csv", input=gzip.compress(out.getvalue().encode()))
    assert load.objects() == table


def test_line_ends_within_quotes_are_kept(load):
    cells = ["a\r\nb", "a\nb", "a\rb", 'a"\r\n']
    lines = ["n,v", *('1,"{}"'.format(cell.replace('"', '""')) for cell in cells)]
    ends = (["\n"], ["\r\n"], ["\n", "\r\n"], ["\r\n", "\n"])
    texts = ["".join(map("".join, zip(lines, itertools.cycle(each)))) for each in ends]
    texts += ["\ufeff" + text for text in texts]
    load({f"{n}.csv": text for n, text in enumerate(texts)})
    assert [record["v"] for record in load.objects()] == cells * len(texts)


@pytest.mark.parametrize("first", ["x", 7])
@pytest.mark.parametrize("notes", [["p", "q", "r"], [None, "q", "r"]])
def test_the_last_column_may_have_no_name(load, first, notes):
    body = "".join(f"{first},y,{note or ''}\n" for note in notes)
    assert load({"a.csv": f"a,b,\n{body}"}).stderr == b""
    assert load.objects() == [{"a": first, "b": "y", "column3": note} for note in notes]


def test_a_type_must_suit_every_value_of_every_file(load):
    late = "n,big,phone,hex,ip,same,same,\n" + "1,1,+49,12e3,10.100.200.100,1,2,x\n" * 30000
    load({"a.csv": late + "2,9223372036854775808,+1,1e5,,3,4,\n", "b.csv": "n\n01\n"})
    found = load.records()
    first = {"n": "1", "big": "1", "phone": "+49", "hex": "12e3", "ip": "10.100.200.100"}
    assert json.loads(found[0]) == first | {"same": 1, "same__2": 2, "column8": "x"}
    assert (len(found), found[-1]) == (30002, '{"n":"01"}')


@pytest.mark.parametrize(
    ("text", "flags", "expected", "warning"),
    [
        ("v,w\n03/04/2024,x\n05/06/2024,x\n", [], ["03/04/2024", "05/06/2024"], "--date-order"),
        ("v,w\n03/04/2024,x\n", ["--date-order", "mdy"], ["2024-03-04"], None),
        ("v,w\n03/04/2024 9:30,25/04/2024\n", [], ["2024-04-03 9:30"], None),
        ("v,w\n03/04/24,x\n", [], ["03/04/24"], None),
        ("v,w\n1.2.2024,x\n1.13.2024,x\n", [], ["1.2.2024", "1.13.2024"], "a version"),
        ("v,w\n1.2.2024,25/04/2024\n", [], ["1.2.2024"], "a version"),
        ("v,w\n1.2.2024,x\n", ["--date-order", "dmy"], ["2024-02-01"], None),
        ("v,w\n1.2.2024,x\n25.03.2024,x\n", [], ["2024-02-01", "2024-03-25"], None),
        ("v,w\n3.25.2024 9:30,x\n", [], ["2024-03-25 9:30"], None),
        ("v,w\n6.1.7601,x\n", ["--date-order", "dmy"], ["6.1.7601"], None),
        ("v,w\n25.3-2024,x\n", [], ["25.3-2024"], None),
        ("v,w\n31.12.9999,x\n", [], ["9999-12-31"], None),
        ("v;w\n1.234;x\n", [], ["1.234"], "--decimal"),
        ("v;w\n1.234;0,5\n", [], [1234], None),
        ("v;w\n1.234;x\n", ["--decimal", "."], [1.234], None),
        ("v;w\n1.234,5;x\n-2;x\n", [], [1234.5, -2], None),
        ('v,w\n"1,234.5",x\n1e-05,x\n', [], [1234.5, 1e-5], None),
        ('v,w\n"1,2",x\n', [], ["1,2"], "--decimal"),
        ("v,w\n1.234,x\n", [], [1.234], None),
        ("v,w\nn/a,x\n1,x\n2.5,x\n", [], ["n/a", "1", "2.5"], "--null"),
        ("v;w\n\u22121\u00a0234,5;x\n", [], [-1234.5], None),
        ("v\n2026-03-31T08:00:00-0130\n", [], ["2026-03-31T08:00:00-01:30"], None),
        ("v,w\nNA,x\n1,x\n", ["--null", "NA"], [None, 1], None),
        ("v,w,x\n1\n", ["--pad"], [1], None),
        ("a:b\nv:1\n5:6\n", ["--skip", "1", "--delimiter", ":"], [5], None),
        ("v\ncafé\n".encode("cp1252"), ["--encoding", "windows-1252"], ["café"], None),
        ('v\tw\n"a" said\tx\n', [], ['"a" said'], None),
    ],
)
def test_what_is_ambiguous_is_not_guessed(load, text, flags, expected, warning):
    said = load({"a.csv": text}, *flags).stderr.decode()
    assert [record["v"] for record in load.objects()] == expected
    assert (warning in said and "column v" in said and "line 2" in said) if warning else not said


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", 'a,b\n1,"x\n\ny"\n\n2,y,z\n3,z\n', "line 6 has 3 fields, but the header has 2"),
        ("a.csv", "a,b,c\r\n1,2,3\r\n\r\nTotal: 1\r\n", "line 4 has 1 field,"),
        ("a.csv", 'a,b\n1,x\n2,"y\n3,z\n', "line 3 has 1 field,"),
        ("a.csv", 'a,b\n1,x\n"2,y\n3,z\n', "opens a quote that is not closed"),
        ("a.csv", 'a,b\n1,"x"y\n', "Line: 2"),
        ("a.csv", "1,x\n2,y\n", "line 1 looks like data"),
        ("a.csv", "a,b\nx,y,z\nu,v,w\n", "line 1 may be a title or the header"),
        ("a.csv", "a,b\n1,2,3\n4,5,6\n", "line 2 has 3 fields"),
        ("a.csv", "a,b\n1,x\n2,é\n".encode("cp1252"), "line 3 is not UTF-8 text"),
        ("a.csv", b"PK\x03\x04", "save it as CSV"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cut short"),
        ("a.csv.zst", zstd(CLEAN.encode())[:-3], "cut short"),
        ("a.json", '[{"a":1},\n{"a":2},\n{"a":},\n{"a":4}]', "line 3 is not JSON"),
        ("a.json", '{"a":1}\n\n{"a":NaN}\n', "line 3 is not JSON"),
        ("a.json", '[{"a":1},\n{"a":2},', "line 2 is not JSON: the file ends before its array"),
        ("a.json", '[{"a":1}\n{"a":2}]', "line 1 is not JSON: ',' or ']' expected"),
        ("a.parquet", b"PAR1 and no more", "cut short"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_and_nothing_is_stored(lake, load, name, content, cause):
    problem = problem_of(load({"good.csv": CLEAN, name: content}, check=False))
    assert problem.startswith(f"stopped with 0 records stored: {load.folder / name}: ")
    assert cause in problem
    assert load.topic not in [topic["name"] for topic in lake.admin("GET", "topics")["topics"]]


def test_json_keeps_its_text(load):
    lines = ['{"n":1.50,"s":"a  \\" b\\u00e9"}', '{"n":[1,{"big":12345678901234567890}]}']
    pretty = '[\r\n {"n": 1.50,\r\n  "s": "a  \\" b\\u00e9"},\r\n'
    pretty += '{"n": [1,\n{"big":12345678901234567890}]}]'
    files = {
        "array.json": f"[{', '.join(lines)}]",
        "pretty.json": f"\ufeff{pretty}",
        "lines.json": "\r\n\r\n".join(lines),
        "run.json.gz": gzip.compress(" ".join(lines).encode()),
        "wide.json": pretty.encode("utf-16"),
        "lines.jsonl.zst": zstd(("\n\n".join(lines) + "\n \r\n").encode()),
    }
    load(files | {"none.json": "[ ]", "empty.json": ""})
    assert load.records() == lines * len(files)


def test_json_lines_as_people_save_them(lake, load):
    load({"a.ndjson": '\ufeff{"a":1}\r\n\r\n{"a":2}\r\n  \r\n{"a":3}'})
    assert rows(lake, load.topic) == [{"a": 1}, {"a": 2}, {"a": 3}]
    assert load.records() == ['\ufeff{"a":1}\r', '{"a":2}\r', '{"a":3}']


def test_a_line_of_json_lines_that_is_no_object_is_named(load):
    strays = ['{"a":1}\r{"a":2}', '[{"a":1}]', "```", "// note", '{"a":1},', '{"a":1,}']
    files = {f"{n}.jsonl": f'{{"a":0}}\n\n{stray}\n' for n, stray in enumerate(strays)}
    warnings = load(files | {"clean.jsonl": '\ufeff{"a":0}\r\n'}).stderr.decode().splitlines()
    assert len(warnings) == len(strays)
    assert all(f"{n}.jsonl: line 3 is not one JSON" in text for n, text in enumerate(warnings))
    assert load.records()[1::2] == strays


def test_text(lake, load):
    load({"a.log": "\ufeffone\r\n\r\n two \r\nthree"}, "--input", "text")
    load({"b.log.gz": gzip.compress(b"four\n")}, "--input", "lines")
    load({}, input=zstd(b"five\n"))
    load({}, "--encoding", "utf-16", input="six\n".encode("utf-16"))
    expected = ["one", " two ", "three", "four", "five", "six"]
    assert rows(lake, load.topic) == [{"_text": text} for text in expected]


def test_lines_that_were_asked_for_are_not_unpacked(lake, load):
    packed = gzip.compress(b"line\n")
    load({}, "--input", "lines", input=packed)
    assert lake.cli("consume", load.topic).stdout == packed + b"\n"


def test_a_load_that_fails_midway_says_how_many_were_stored(lake, load):
    lines = b"".join(b"%d\n" % n for n in range(400000))
    problem = problem_of(load({"a.log.gz": gzip.compress(lines, 1)[:-1000]}, check=False))
    stored = load.records()
    assert f"stopped with {len(stored)} records stored" in problem and "cut short" in problem
    assert stored and stored == lines.decode().split()[: len(stored)]

    load.topic += "_small"
    lake.create_topic(load.topic, settings={"max.message.bytes": "200"})
    problem = problem_of(load({"a.csv": f"a,b\n1,x\n\n2,{'y' * 200}\n"}, check=False))
    assert "1 records stored" in problem and "line 4 is longer" in problem


def test_parquet_of_every_type(load):
    others = {
        "nanos": pyarrow.array([1], pyarrow.timestamp("ns")),
        "unsigned": pyarrow.array([2**64 - 1], pyarrow.uint64()),
        "tenth": pyarrow.array([0.1], pyarrow.float32()),
        "kind": pyarrow.array(["a"]).dictionary_encode(),
        "by_number": pyarrow.array([[(1, 2.0)]], pyarrow.map_(pyarrow.int8(), pyarrow.float64())),
    }
    files = {"a.parquet": every_type.arrow_rows(0), "b.parquet": pyarrow.table(others)}
    load({name: parquet(table) for name, table in files.items()})
    assert load.records() == [
        *EVERY_TYPE,
        '{"nanos":"1970-01-01T00:00:00.000000001","unsigned":18446744073709551615,"tenth":0.1,'
        '"kind":"a","by_number":{"1":2.0}}',
    ]
    piped = parquet(pyarrow.table({"n": range(5000)}))
    assert "--input parquet" in problem_of(load({}, input=piped, check=False))
    load({}, "--input", "parquet", input=piped)
    assert load.objects()[4:] == [{"n": n} for n in range(5000)]


@pytest.mark.parametrize(
    ("kind", "int96"),
    [
        (pyarrow.timestamp("ns", "UTC"), False),
        (pyarrow.timestamp("ns"), True),
        (pyarrow.time64("ns"), False),
    ],
    ids=["zoned", "int96", "time"],
)
def test_parquet_that_would_lose_nanoseconds_is_refused(load, kind, int96):
    def file(last):
        table = pyarrow.table({"at": pyarrow.array([[None], [], [last]], pyarrow.list_(kind))})
        return parquet(table, use_deprecated_int96_timestamps=int96, row_group_size=2)

    problem = problem_of(load({"a.parquet": file(1001)}, check=False))
    assert "the column at.list.element would lose its nanoseconds" in problem
    load({"a.parquet": file(1000)})
    assert ["00:00:00.000001" in record for record in load.records()] == [False, False, True]


def test_parquet_decimals_keep_every_digit_or_are_refused(load):
    def file(digits):
        values = pyarrow.array([Decimal("9" * digits)], pyarrow.decimal256(digits, 0))
        return parquet(pyarrow.table({"n": values}))

    assert "n is a decimal of over 38" in problem_of(load({"a.parquet": file(39)}, check=False))
    load({"a.parquet": file(38)})
    assert [str(record["n"]) for record in load.objects()] == ["9" * 38]
