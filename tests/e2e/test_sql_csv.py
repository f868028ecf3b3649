"""A CSV file as people save it loads like a clean one, or is refused with the cause."""

import pytest

from sql_tools import refusal, results, shared_server, values

lake = pytest.fixture(scope="module")(shared_server)

AMBIGUOUS = "id,placed\n1,03/04/2024\n2,05/06/2024\n"


@pytest.fixture
def save(tmp_path):
    def write(text, name="a.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return f"'{tmp_path / name}'"

    return write


def test_a_guessed_date_is_not_stored(lake, save, tmp_path):
    file = save(AMBIGUOUS)
    lake.sql("create table dated (id int, placed date)")
    for statement in [
        f"insert into dated from {file}",
        f"insert into dated from '{tmp_path}/*.csv'",
        f"insert into dated from read_csv({file}, columns = {{a: 'int', b: 'date'}})",
        f"create table guessed as select month(placed) m from READ_CSV([{file}], header = true)",
        f"copy dated from {file} (header, delimiter ',')",
        f"merge into dated using {file} using (id) when not matched then insert *",
        f"insert into dated select id, placed from range(1), {file}",
        f"insert into dated select id, placed from range(1) a join range(1) b on true, {file} c",
    ]:
        problem = refusal(lake, statement)
        assert all(word in problem for word in ("a.csv", "placed", "dateformat")), statement
    piped = "insert into dated from read_csv('/dev/stdin')"
    assert b"dateformat" in lake.cli("sql", piped, input=AMBIGUOUS.encode(), check=False).stderr
    for date, option in [("25.06.24", "'%d.%m.%y'"), ("03/04/2024 10:00:00", "timestampformat")]:
        file = save(f"id;placed\n1;{date}\n")
        assert option in refusal(lake, f"insert into dated from {file}")
    assert lake.sql("from dated") == []


def test_dates_that_are_no_guess_are_stored(lake, save):
    file = save(AMBIGUOUS)
    settled = save("id,placed\n3,03/04/2024\n4,03/25/2024\n", "settled.csv")
    same = save("id,placed\n5,02/02/2024\n", "same.csv")
    *_, dates, texts = results(
        lake,
        "create table known (id int, placed date)",
        f"insert into known from read_csv({file}, DateFormat = '%m/%d/%Y')",
        f"copy known from {file} (dateformat '%m/%d/%Y')",
        f"insert into known from {settled}",
        f"insert into known from {same}",
        f"create table ids as select id from {file}",
        f"create table empty as from {save('', 'empty.csv')}",
        "create table texts (placed string, id int)",
        f"insert into texts by name from {file}",
        "select strftime(placed, '%m%d') d from known group by id, d order by id",
        "select placed from texts order by id",
    )
    assert values(dates) == [("0304",), ("0506",), ("0304",), ("0325",), ("0202",)]
    assert values(texts) == [("03/04/2024",), ("05/06/2024",)]


def test_lines_of_only_separators_are_skipped(lake, save):
    file = save("id;price\r\n1;1.50\r\n;\r\n2;\r\n;\r\n")
    *_, loaded, made, chosen, merged, joined = results(
        lake,
        "create table loaded (id int not null, price string)",
        f"insert into loaded from {file}",
        f"copy loaded from {file}",
        f"create table made as select * from read_csv({file}) order by id, price",
        f"create table chosen as select price from {file}",
        "create table merged (id int, price double)",
        f"merge into merged using {file} a on merged.id = a.id when not matched then insert *",
        f"create table joined as select a.id, 'x.csv' t, a.filename[-5:] f from range(1), {file}",
        f"insert into joined select b.id, 'y', 'z' from read_csv({file}) b where b.id is null",
        "from loaded order by id",
        "from made order by id",
        "from chosen order by price",
        "from merged order by id",
        "from joined order by id",
    )
    assert values(loaded) == [(1, "1.50"), (1, "1.50"), (2, None), (2, None)]
    assert values(made) == [(1, 1.5), (2, None)]
    assert values(chosen) == [(1.5,), (None,)]
    assert values(merged) == values(made)
    assert values(joined) == [(1, "x.csv", "a.csv"), (2, "x.csv", "a.csv")]
    file = save("id,price\n1,2\n,3\n")
    assert "NOT NULL constraint failed: loaded.id" in refusal(lake, f"copy loaded from {file}")


@pytest.mark.parametrize(
    ("text", "cause", "option"),
    [
        ("id,n\r\n1,a\n2,b\r\n", "mixed line ends", "strict_mode = false"),
        ("id,n\n1,a\n   \n2,b\n", "line of spaces", "ignore_errors = true"),
        ("id,n\n1,a\n2,b,c\n3,d\n", "extra column", "null_padding = true"),
        ("id,n\n1,a\n2,b,3\n", "extra column", "null_padding = true"),
        ("id,n\n1,a,\n2,b\n", "trailing separator", "null_padding = true"),
        ('id, n\n1,a\n2,  "c,d"\n', "spaces before a quote", "ignore_errors = true"),
        ("id,n\n" + "1,a\n" * 30000 + "2,b,c\n", "extra column", "strict_mode = false"),
    ],
    ids=["ends", "spaces", "extra", "last", "trailing", "quote", "late"],
)
def test_a_refusal_names_the_cause_and_an_option_that_helps(lake, save, text, cause, option):
    file = save(text)
    problem = refusal(lake, f"create or replace table odd as from {file}")
    assert cause in problem
    assert option in problem
    lake.sql(f"create or replace table odd as from read_csv({file}, {option})")
    assert lake.sql("select id, n from odd limit 1") == [{"id": 1, "n": "a"}]


def test_a_separator_after_every_line_is_named(lake, save):
    lake.sql("create table narrow (id int, n string)")
    file = save("id,n,\n1,a,\n")
    assert "trailing separator" in refusal(lake, f"insert into narrow from {file}")


def test_a_title_and_unlike_files_still_load(lake, save):
    files = [save("Report\nid,n\n1,2\n"), save("id,m\n2,x\n", "b.csv")]
    reader = f"read_csv([{', '.join(files)}], union_by_name = true, types = {{n: 'varchar'}})"
    *_, rows = results(lake, f"create table unlike as from {reader}", "from unlike order by id")
    assert values(rows) == [(1, "2", None), (2, None, "x")]
