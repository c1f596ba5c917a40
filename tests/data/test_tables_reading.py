import datetime
import gzip
import io
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from fairtrain.data import limits
from fairtrain.data.tables import ReadOptions, delimited, read_chunks, read_table, write_table
from fairtrain.errors import FairtrainError, FairtrainWarning

CLEAN = "age,income,city,status\n34,1200.5,Zürich,repaid\n51,,NA,default\n28,-3.25,None,repaid\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
TABLE = pd.DataFrame(
    {
        "age": [34, 51, 28],
        "income": [1200.5, np.nan, -3.25],
        "city": ["Zürich", "NA", "None"],
        "status": ["repaid", "default", "repaid"],
    }
)
HEADER, BODY = CLEAN.split("\n", 1)
NAMED_ENCODING = pytest.mark.filterwarnings("ignore:.*is not UTF-8")


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return workbook


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 128)


SAME_TABLE = {
    "clean": CLEAN,
    "decimal commas": EUROPEAN,
    "grouped digits": EUROPEAN.replace("1200", "1.200"),
    "grouped by a hard space": EUROPEAN.replace("1200", "1\u00a0200"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "windows": EUROPEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": '"Loans,\nby status"\nTarget:;status\n\n' + EUROPEAN,
    "title with old Mac line ends": ('"Loans,\nby status"\n\n' + EUROPEAN).replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "underline": f"{HEADER}\n---,---,---,---\n{BODY}",
    "stray spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",repaid", ', "repaid"'),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "separator after the header": f"{HEADER},\n{BODY}",
    "separator after the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "target in capitals": CLEAN.replace("status", "STATUS"),
    **{f"missing as {word}": CLEAN.replace(",,", f",{word},") for word in ["NA", "n/a", "?", "-"]},
}


@NAMED_ENCODING
@pytest.mark.parametrize("form", SAME_TABLE)
def test_untidy_files_read_as_the_clean_one(save, form):
    assert_frame_equal(read_table(save(SAME_TABLE[form]), expect=["status"]), TABLE)


@NAMED_ENCODING
def test_gzipped_file_in_the_home_directory(save, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save(gzip.compress(EUROPEAN.encode("cp1252")), "table.csv.gz")
    assert_frame_equal(read_table("~/table.csv.gz", expect=["status"]), TABLE)


def test_parquet_loses_its_index_and_keeps_its_values(tmp_path):
    stored = TABLE.astype({"city": "category", "age": "int8"}).set_axis([7, 3, 4])
    stored.to_parquet(tmp_path / "table.parquet")
    assert_frame_equal(read_table(tmp_path / "table.parquet", expect=["status"]), TABLE)


def test_workbook_with_a_title_and_other_sheets(workbook):
    rows = [[None, *row] for row in [TABLE.columns, *TABLE.fillna({"income": 0}).to_numpy()]]
    rows[2][2] = "n/a"
    path = workbook(notes=[["Read me"]], data=[[], ["Loans"], *rows, []])
    assert_frame_equal(read_table(path, expect=["status"]), TABLE)


def test_workbook_numbers_are_never_taken_for_grouped_digits(workbook):
    day = datetime.date(2024, 2, 1)
    path = workbook(data=[["a", "b", "y"], [1.234, 1.234, day], [2.345, "n/a", day]])
    for options in (ReadOptions(), ReadOptions(decimal=",")):
        table = read_table(path, expect=["y"], options=options)
        assert table.iloc[0].tolist() == [1.234, 1.234, "2024-02-01"]


def test_several_sheets_that_fit_need_the_option(workbook):
    path = workbook(old=[["y"], [1]], new=[["y"], [2]])
    with pytest.raises(FairtrainError, match=r"'old', 'new' could each be.*sheet option"):
        read_table(path, expect=["y"])
    with pytest.raises(FairtrainError, match="no sheet 'nwe'"):
        read_table(path, expect=["y"], options=ReadOptions(sheet="nwe"))
    assert read_table(path, expect=["y"], options=ReadOptions(sheet="new")).y.tolist() == [2]


@pytest.mark.parametrize(
    ("content", "decimal", "first"),
    [
        ("x,y\n1.234,a\n", None, 1.234),
        ("x;y\n1.234;a\n0.5;a\n", None, 1.234),
        ("x;y\n1.234;a\n0,5;a\n", None, 1234),
        ("x;y\n1.234;0,5\n", None, 1234),
        ("x;y\n1,234;0,5\n", None, 1.234),
        ('x,y\n"1,234",0.5\n', None, 1234),
        ("x;y\n1,234;a\n", ",", 1.234),
        ("x;y\n1,234;a\n", ".", 1234),
        ("x;y\n1,5;2.5\n", None, 1.5),
        ("x,y\n9007199254740993,a\n", None, 9007199254740993),
    ],
)
def test_numbers_follow_the_mark_that_the_file_shows(save, content, decimal, first):
    table = read_table(save(content), expect=["y"], options=ReadOptions(decimal=decimal))
    assert table.x.tolist()[0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;y\n1.234;a\n", r"'x' holds '1.234'.*Set the decimal option"),
        ('x,y\n"1,234",a\n', r"'x' holds '1,234'.*Set the decimal option"),
        ('x,y\n1.234,"1,2"\n', r"'x' holds '1.234'.*Set the decimal option"),
        ("x;y\n1,5;a\n2.5;a\n3,5;a\n", r"'2.5' in data row 2.*decimal mark is ','"),
        ("x,y\n1,a\n2,a\nabout 3,a\n", r"'x' holds 'about 3' in data row 3.*categorical"),
        ("x,y\n$1,a\n2%,a\n", r"'x' holds '\$1' in data row 1"),
        ("x,x,y\n1,2,3\n", "Several columns are named 'x'"),
        ("x,y\n1,a\n2\n", "line 3, a row has 1 cells where the header has 2: '2'"),
        ("x,y\n1,a,b\n", "line 2, a row has 3 cells"),
        ('x,y\n1,"a\n2,b\n3,c\n', "quote before 'a' is never closed"),
        ("x,y\n1,a\n2,b\n3,Total\n", r"totals row \('Total' in column 'y'\)"),
        ("Loans, 2024\nage;yy\n1,5;2,5\n", "no column 'y'.*Found: 'age', 'yy'"),
        ("x,y\n", "header but no rows"),
        ("x,y", "header but no rows"),
        ("", "table.csv: The file is empty"),
        (b"x,y\n\x81\x8d\x90,a\n", "Set the encoding option"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(save, content, message):
    with pytest.raises(FairtrainError, match=message):
        read_table(save(content), expect=["y"])


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.csv.gz"])
def test_damaged_file(save, name):
    with pytest.raises(FairtrainError, match=f"{name} is damaged"):
        read_table(save(CLEAN, name), expect=["status"])


def test_path_that_is_not_a_file(tmp_path):
    with pytest.raises(FairtrainError, match=r"There is no file .*absent.csv"):
        read_table(tmp_path / "absent.csv", expect=["y"])
    with pytest.raises(FairtrainError, match="is a directory"):
        read_table(tmp_path, expect=["y"])


@pytest.mark.parametrize("option", ["encoding", "separator", "decimal"])
def test_wrong_option(option):
    with pytest.raises(FairtrainError, match=f"The {option} option must be"):
        ReadOptions(**{option: "what"})


def test_options_reach_what_is_not_detected(save):
    path = save("x y\nŁódź 1\n".encode("cp1250"))
    table = read_table(path, expect=["y"], options=ReadOptions(encoding="cp1250", separator=" "))
    assert table.x.tolist() == ["Łódź"]


@pytest.mark.parametrize(("encoding", "name"), [("cp1250", "Windows-1252"), ("utf-16", "UTF-16")])
def test_an_encoding_that_is_not_utf_8_is_named_once(save, encoding, name):
    path = save("x;y\n1.234;Łódź\n2;Łódź\n3,5;Łódź\n".encode(encoding))
    for read in (read_table, lambda *a, **k: list(read_chunks(*a, **k, numbers=["x"], rows=1))):
        with pytest.warns(FairtrainWarning, match=f"read as {name}.*encoding option") as caught:
            read(path, expect=["x", "y"])
        assert len(caught) == 1


@pytest.mark.parametrize(
    ("encoding", "given"), [("utf-8", None), ("utf-8-sig", None), ("cp1250", "cp1250")]
)
def test_utf_8_and_a_given_encoding_are_not_named(save, encoding, given):
    path = save("y\nŁódź\n".encode(encoding))
    with warnings.catch_warnings(action="error"):
        assert read_table(path, expect=["y"], options=ReadOptions(given)).y.tolist() == ["Łódź"]


@NAMED_ENCODING
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("cell", ["€", "§", "½", "ÄÖÜ", "«x»"])
def test_text_that_is_unlike_prose(save, encoding, cell):
    path = save(f"{cell}|y\n{cell}|{cell}\n".encode(encoding))
    assert read_table(path, expect=["y"]).to_dict("list") == {cell: [cell], "y": [cell]}


def test_a_wrong_encoding_that_shows_late_is_not_called_damage(save):
    path = save(("x,y\n" + "1,a\n" * 10_000 + "2,ü\n").encode("cp1252"))
    with pytest.raises(FairtrainError, match="is not text in utf-8"):
        read_table(path, expect=["y"], options=ReadOptions(encoding="utf-8"))


def test_names_with_separators_and_line_breaks(save):
    path = save('Loans\n"pay,\r\nnet", "say ""a,b""",y\n1,2,a\n')
    assert list(read_table(path, expect=["y"])) == ["pay,\r\nnet", 'say "a,b"', "y"]


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary(2)])
def test_binary_parquet_column(tmp_path, kind):
    path = tmp_path / "table.parquet"
    pq.write_table(pa.table({"x": pa.array([b"ab", b"\xff1", None], kind), "y": [1, 2, 3]}), path)
    cells, _ = next(read_chunks(path, expect=["y"]))
    write_table(cells, tmp_path / "copy.csv")
    for each in (path, tmp_path / "copy.csv"):
        table = read_table(each, expect=["y"], keep_codes=True)
        assert table.x.fillna("").tolist() == ["ab", r"\xff1", ""]


def zipped(method):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        archive.writestr("table.csv", CLEAN)
    return content.getvalue()


def feather():
    TABLE.to_feather(content := io.BytesIO())
    return content.getvalue()


OTHER_KINDS = {
    "table.json": TABLE.to_json(),
    "table.jsonl": TABLE.to_json(orient="records", lines=True),
    "table.feather": feather(),
    "feather.csv": feather(),
    "table.sav": b"$FL2@(#) SPSS DATA FILE".ljust(64) + b"\x02\0\0\0",
    "table.zip": zipped(zipfile.ZIP_DEFLATED),
    "stored.zip": zipped(zipfile.ZIP_STORED),
}


@pytest.mark.parametrize("name", OTHER_KINDS)
def test_a_file_of_another_kind_is_told_which_kinds_are_read(save, name):
    with pytest.raises(FairtrainError, match=r"reads delimited text.*Parquet, Excel") as caught:
        read_table(save(OTHER_KINDS[name], name), expect=["status"])
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize(("limit", "message"), [("ROWS", "over 2 rows"), ("COLUMNS", "limit is 2")])
def test_limits(save, monkeypatch, limit, message):
    monkeypatch.setattr(limits, f"MAX_{limit}", 2)
    with pytest.raises(FairtrainError, match=message):
        read_table(save(CLEAN), expect=["status"])


def test_declared_kinds_win(save):
    path = save("id,kids,y\n007,1,a\n008,2,b\n009,3+,c\n")
    table = read_table(path, expect=["y"], text=["id", "kids"])
    assert table.iloc[2].tolist() == ["009", "3+", "c"]
    with pytest.raises(FairtrainError, match="'y' holds 'a' in data row 1, which is not a number"):
        read_table(path, expect=["y"], text=["kids"], numbers=["y"])


def test_words_for_missing_are_categories_where_no_cell_is_a_number(save):
    path = save("x,y\nNone,\nNA,\n")
    assert read_table(path, expect=["y"]).x.tolist() == ["None", "NA"]
    assert read_table(path, expect=["y"], numbers=["x"]).isna().all(axis=None)


def test_unnamed_column_and_a_category_called_total(save):
    table = read_table(save(",y\n0,Total\n1,Partial\n2,Total\n"), expect=["y"])
    assert table.to_dict("list") == {"column_1": [0, 1, 2], "y": ["Total", "Partial", "Total"]}


@NAMED_ENCODING
def test_what_comes_late_in_a_file_still_counts(save, small_blocks):
    content = "x;code;y\n" + "1.234;007;a\n" * 40 + "0,5;Müller;a\n" * 41
    table = read_table(save(content.encode("cp1252")), expect=["y"])
    assert table.iloc[[0, -1], :2].to_numpy().tolist() == [[1234, "007"], [0.5, "Müller"]]


def test_unclosed_quote_in_a_long_file(save, small_blocks):
    with pytest.raises(FairtrainError, match=r"quote.*is never closed"):
        read_table(save('x,y\n1,a\n1,"a\n' + "2,b\n" * 200), expect=["y"])


@pytest.mark.parametrize("rows", [1, 7, 1000])
def test_chunks_keep_cells_as_written_whatever_their_size(save, small_blocks, rows):
    content = "id;x;code\n" + "007;1.234; 01\n" * 20 + "\n12345678901234567890;0,5;NA\n9;;\n"
    chunks = read_chunks(save(content), expect=["x", "code"], numbers=["x"], rows=rows)
    cells, values = zip(*chunks, strict=True)
    assert max(map(len, cells)) == min(rows, 22)
    written = {
        "id": ["007"] * 20 + ["12345678901234567890", "9"],
        "x": ["1.234"] * 20 + ["0,5", None],
        "code": [" 01"] * 20 + ["NA", None],
    }
    parsed = {"x": [1234] * 20 + [0.5, None], "code": ["01"] * 20 + ["NA", None]}
    assert_frame_equal(pd.concat(cells), pd.DataFrame(written))
    assert_frame_equal(pd.concat(values), pd.DataFrame(parsed))


def test_chunks_count_rows_from_the_top(save):
    with pytest.raises(FairtrainError, match="'x' holds 'many' in data row 4"):
        list(read_chunks(save("x\n1\n2\n3\nmany\n"), expect=["x"], numbers=["x"], rows=2))


def test_chunks_keep_long_integers_beside_empty_cells(tmp_path):
    ids = pd.array([2**60 + 1, None], dtype="Int64")
    pd.DataFrame({"id": ids, "x": [1, 2]}).to_parquet(tmp_path / "table.parquet")
    cells, _ = next(read_chunks(tmp_path / "table.parquet", expect=["x"], numbers=["x"]))
    assert cells.id[0] == 2**60 + 1
