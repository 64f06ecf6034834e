import csv
import io
import json

import openpyxl
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from xblocks_local import InputError
from xblocks_local.corpus import columns, read_corpus
from xblocks_local.corpus.language import is_english
from xblocks_local.corpus.tables import read_table
from xblocks_local.corpus.text import MOST_BYTES, read_toml
from xblocks_local.corpus.writing import FORMATS, write_table

ROWS = [("007", 'Slow, then "stop"; café’s ahead'), ("8", "null"), ("NA", "two\nlines")]  # noqa: RUF001


def delimited(rows, delimiter=",", end="\n"):
    buffer = io.StringIO(newline="")
    csv.writer(buffer, delimiter=delimiter, lineterminator=end).writerows(rows)
    return buffer.getvalue()


TABLE = [("id", "text"), *ROWS]
SAVED = {
    "clean.csv": delimited(TABLE).encode(),
    "semicolons.csv": delimited(TABLE, ";").encode(),
    "tabs.csv": delimited(TABLE, "\t").encode(),
    "bom.csv": delimited(TABLE, end="\r\n").encode("utf-8-sig"),
    "excel-unicode.txt": delimited(TABLE, "\t", "\r\n").encode("utf-16"),
    "windows.csv": delimited(TABLE).encode("cp1252"),
    "titled.csv": delimited([("Survey, wave 2", ""), (), *TABLE], ";").encode(),
    "gaps.csv": delimited([TABLE[0], ("", ""), *ROWS, (), ("", "")]).encode(),
    "shouting.csv": delimited([(" ID", "Text "), *ROWS]).encode(),
    "trailing.csv": delimited([(*row, "", "") for row in TABLE]).encode(),
    "separator.csv": b"sep=;\n" + delimited(TABLE, ";").encode(),
    "titled.txt": delimited([("Survey",), *TABLE]).encode(),
    "typed.csv": ("id, text\n" + "".join(f"{key}, {delimited([[text]])}" for key, text in ROWS)).encode(),
    "pasted.csv": f"```csv\n{delimited(TABLE)}```\n".encode(),
    "lines.json": "\n".join(json.dumps({"id": key, "text": text}) for key, text in ROWS).encode(),
    "list.jsonl": json.dumps([{"id": key, "text": text} for key, text in ROWS], indent=1).encode(),
    "lines.jsonl": "\r\n".join(json.dumps({"id": key, "text": text}) for key, text in ROWS).encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert read_corpus(tmp_path / name).rows() == ROWS


@pytest.mark.parametrize(
    "content", [b'text\n"a, b"\nc; d\n', b'text\r\na, b\r\n  \r\n"c; d"\r\n', b"Wave 2\nText\na, b\n\nc; d"]
)
def test_a_table_of_one_column_needs_no_delimiter(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    assert read_corpus(tmp_path / "t.csv").rows() == [("1", "a, b"), ("2", "c; d")]


def test_windows_1252_is_read_and_named(tmp_path, capsys):
    (tmp_path / "t.csv").write_bytes("text\n„Fuß“ « été\xa0»\n".encode("cp1252"))
    assert read_corpus(tmp_path / "t.csv")["text"][0] == "„Fuß“ « été\xa0»"
    assert "as Windows-1252, so line 2" in capsys.readouterr().err


def test_a_stray_nul_is_part_of_its_text(tmp_path):
    (tmp_path / "t.csv").write_bytes(b"id,text\n1,stop\0\n")
    assert read_corpus(tmp_path / "t.csv").rows() == [("1", "stop\0")]


def test_records_in_several_parts_may_differ_in_their_keys(monkeypatch):
    monkeypatch.setattr(columns, "_ROWS_AT_ONCE", 1)
    assert read_table(["a", {"n": 2.0, "text": "b"}]).rows() == [("a", ""), ("b", "2")]


def test_the_sheet_with_the_texts_is_found_or_asked_for(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the study"])
    sheet = book.create_sheet("Wave 1")
    for row in [("Wave 1",), (), ("id", "text"), (7, "None"), (8.0, 12)]:
        sheet.append(row)
    book.save(tmp_path / "b.xlsx")
    assert read_corpus(tmp_path / "b.xlsx").rows() == [("7", "None"), ("8", "12")]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "b.xlsx")
    with pytest.raises(InputError, match="#Wave 1"):
        read_corpus(tmp_path / "b.xlsx")
    assert read_corpus(tmp_path / "b.xlsx#Wave 1").height == 2


def test_plain_text_is_one_text_a_line(tmp_path):
    (tmp_path / "t.txt").write_bytes(b'"Stop," I said\r\n\r\nI call, text, and drive\r\n\r\nText\r\n')
    assert read_corpus(tmp_path / "t.txt").rows() == [
        ("1", '"Stop," I said'),
        ("2", "I call, text, and drive"),
        ("3", "Text"),
    ]


def test_a_first_line_that_has_the_word_text_is_no_header(tmp_path):
    (tmp_path / "t.txt").write_text("I call, text, and drive\nI stop\nI go\n")
    assert read_corpus(tmp_path / "t.txt")["text"].to_list() == ["I call, text, and drive", "I stop", "I go"]


def test_named_columns_take_the_place_of_id_and_text():
    table = read_corpus({"key": [1], "Body": ["a"], "id": ["x"], "text": ["y"]}, text_column="body", id_column="key")
    assert table.to_dicts() == [{"id": "1", "text": "a", "input_id": "x", "input_text": "y"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b'id,text\n1,"never closed\n2,b\n', "quotation mark"),
        ("a.csv", b"text,text\na,b\n", "more than one column"),
        ("a.csv", b"key,type,message\n1,text,hello\n2,image,photo\n", "'text' is missing"),
        ("a.csv", b"id,text\n,a\n", "no id in data row 1"),
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', "line 2"),
        ("a.jsonl", b'{"text": "\\ud83d"}\n', "half of a character"),
        ("a.json", b"{}", "JSON list"),
        ("a.xlsx", b"not a workbook", "not a readable workbook"),
        ("a.parquet", b"not parquet", "not a readable Parquet"),
        ("a.txt", b"id\tmessage\n1\thello\n", "'text' is missing"),
        ("a.json", b"[" * 100_000, "not valid JSON"),
        ("a.csv", b"text\ncaf\xc3\xa9\nit\x92s\n", "Line 3 has the byte 0x92"),
        ("a.csv", b"text\n\xf0\x9f\x98\x80\ncut \xf0\x9f", "Line 3 has the byte 0xF0"),
        ("a.csv", b"\xef\xbb\xbftext\nit\x92s\n", "mixes encodings"),
        ("a.csv", b"text\n \x8d ", "0x8D"),
        ("a.csv", "text\nМашина\n".encode("cp1251"), "neither UTF-8 nor Windows-1252"),  # noqa: RUF001
        ("a.csv", "text\nstop\n".encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        ("a.png", b"\x89PNG\0\0\0", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_with_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_corpus(tmp_path / name)


def test_bad_toml_is_shown_with_its_line(tmp_path):
    (tmp_path / "t.toml").write_bytes('a = 1\rname =\xa0"pets"\r'.encode())
    with pytest.raises(InputError, match=r"line 2.*name =\\xa0"):
        read_toml(tmp_path / "t.toml")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.xlsx"])
def test_a_file_over_the_limit_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(InputError, match="1,000,000,001 bytes, and the limit is 1,000,000,000"):
        read_corpus(tmp_path / name)


def test_a_small_workbook_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "text"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="Cell limit"):
        read_corpus(tmp_path / "far.xlsx")
    monkeypatch.setattr("xblocks_local.corpus.text.MOST_BYTES", (tmp_path / "far.xlsx").stat().st_size)
    with pytest.raises(InputError, match="unpacked"):
        read_corpus(tmp_path / "far.xlsx")


@pytest.mark.parametrize("format", FORMATS)
@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.text("'=+-@\uff1d\t\r\n\x1b \",;a1é😀{}", max_size=6), min_size=1, max_size=5))
@example(["<r>a & b</r>", "_x000D_", "http://a.example", "null", "1e3"])
def test_what_is_written_reads_back(tmp_path_factory, format, texts):
    path = tmp_path_factory.mktemp("tables") / f"t.{format}"
    table = pl.DataFrame({"id": [f"0{number}" for number in range(len(texts))], "text": texts})
    write_table(table, path)
    assert read_table(path).equals(table)


def test_no_written_cell_is_a_formula(tmp_path):
    table = pl.DataFrame({"text": ["=1+1", "+1", "-1+A1", "@A1", "-33.86", "{=1+1}"]})
    write_table(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split()[1:6] == ["'=1+1", "'+1", "'-1+A1", "'@A1", "-33.86"]
    write_table(table, tmp_path / "t.xlsx")
    assert {cell.data_type for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]} == {"s"}


@pytest.mark.parametrize(
    ("rows", "length", "message"), [(1_048_576, 1, "1,048,576 rows"), (1, 32_768, "32,768 characters")]
)
def test_a_table_too_long_for_a_worksheet_is_refused(tmp_path, rows, length, message):
    with pytest.raises(InputError, match=f"{message}.*worksheet"):
        write_table(pl.DataFrame({"text": ["a" * length] * rows}), tmp_path / "new/t.xlsx")
    assert not list(tmp_path.iterdir())


def test_bddx_annotations_become_one_row_for_each_explanation(tmp_path):
    header = [
        "Input.Video",
        *(f"Answer.{slot}{part}" for slot in (1, 2) for part in ("action", "justification")),
    ]
    rows = [
        header,
        ["x/a-1.mov", "It halts ", "for a goose.", "Half", ""],
        [""] * 5,
        ["x/b-2.mov", "", "", "It goes", "at last"],
    ]
    (tmp_path / "all.csv").write_text(delimited(rows))
    (tmp_path / "val.txt").write_text("9_b-2\n")
    assert read_corpus(tmp_path / "all.csv").select("id", "text").rows() == [
        ("r1s1", "It halts for a goose."),
        ("r2s2", "It goes at last"),
    ]
    assert read_corpus(tmp_path / "all.csv", split="val")["id"].to_list() == ["r2s2"]


def test_the_published_bddx_files_read_whole(data):
    corpus = read_corpus(data / "bddx/BDD-X-Annotations_v1.csv")
    assert (corpus.height, corpus["text"].n_unique()) == (26_533, 18_870)
    dev = read_corpus(data / "bddx/dev-labels.csv").select("id", "text")
    val = read_corpus(data / "bddx/BDD-X-Annotations_v1.csv", split="val")
    assert dev.join(val, ["id", "text"]).height == 850
    assert read_corpus(data / "bddx/conversation_bddx_eval_v1.json").height == 2_123


def test_only_clearly_foreign_texts_are_not_english():
    assert all(map(is_english, ["Stop", "12345", "Can I top up?", "Servo's on the left, ducking in."]))
    assert not any(map(is_english, ["Das Auto hält an der roten Ampel.", "车停了因为红灯"]))


def test_a_column_named_like_a_pattern(tmp_path):
    pl.DataFrame({"text": ["stop"], "^a$": ["kept"]}).write_parquet(tmp_path / "rows.parquet")
    assert read_table(tmp_path / "rows.parquet").to_dicts() == [{"text": "stop", "^a$": "kept"}]
