"""Reading ratings, and the sheets made from them."""

import json
from pathlib import Path

import polars as pl
import pytest

from xblocks_local import InputError, consensus_sheet, merge_ratings, sample
from xblocks_local.corpus.writing import write_table
from xblocks_local.evaluation.rating_files import read_ratings

STUDIO = Path(__file__).parent / "fixtures" / "label_studio"
WIDE = "id,text,rater_a,rater_b\n007,red light,stop,stop\n2,null,None,go\n3,green,go,\n4,unrated,,\n"
EXPECTED = {"007": [("stop",), ("stop",)], "2": [("None",), ("go",)], "3": [("go",)]}


def by_id(ratings):
    return {item.id: list(item.ratings.values()) for item in ratings.items}


def saved(folder, text, name="ratings.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (WIDE, "utf-8"),
        (WIDE.replace(",", ";").replace("\n", "\r\n"), "utf-8-sig"),
        (WIDE.replace(",", "\t"), "utf-16"),
        (
            "Round one,,,\n\n" + WIDE.replace("rater_a", " Rater A").replace("stop,stop", "stop , STOP"),
            "utf-8",
        ),
        ("id,coder,label\n007,a,stop\n007,b,stop\n2,a,None\n2,b,go\n3,a,go\n3,b,\n3,a,go\n4,a,\n", "utf-8"),
    ],
)
def test_wide_and_long_tables_read_alike_however_saved(tmp_path, text, encoding):
    path = saved(tmp_path, text, encoding=encoding)
    assert by_id(read_ratings(path)) == by_id(read_ratings(path, raters=["a", "b"])) == EXPECTED
    assert read_ratings(path).blank == 1


def test_each_raters_own_sheet_is_named_after_its_file(tmp_path):
    write_table(pl.DataFrame({"id": ["1", "2"], "label": ["x", "y"]}), tmp_path / "ann.xlsx")
    bob = saved(tmp_path, "id,label\n2,x\n1,x\n", "bob.csv")
    ratings = read_ratings([tmp_path / "ann.xlsx", bob, bob])
    assert ratings.raters == ["ann", "bob"]
    assert by_id(ratings) == {"1": [("x",), ("x",)], "2": [("y",), ("x",)]}


@pytest.mark.parametrize(
    ("text", "raters", "message"),
    [
        (WIDE, ["a", "c"], "no ratings by 'c'.*'rater_b'"),
        ("id,text,label\n1,x,\n", [], "holds no ratings"),
        ("id,text,opinion\n1,x,y\n", [], "--raters.*'opinion'"),
        ("label\nstop\n", [], "neither an id nor a text"),
        ("id,rater,label\n1,a,x\n1,a,y\n", [], "a rated '1' twice"),
        ("id,rater,label\n1,,x\n", [], "who rated '1'"),
        ("id,text,rater,label\n1,red,a,x\n1,green,b,x\n", [], "'green' under the id '1'"),
    ],
)
def test_bad_ratings_are_explained(tmp_path, text, raters, message):
    with pytest.raises(InputError, match=message):
        read_ratings(saved(tmp_path, text), raters=raters)


def test_the_tasks_and_config_are_those_that_label_studio_took(tmp_path):
    output = tmp_path / "tasks.json"
    sample(STUDIO / "labels.csv", output, fraction=1, multi_label=True, span_labels=["cause"], blind=False)
    config = "tasks.json.config.xml"
    assert (tmp_path / config).read_bytes() == (STUDIO / config).read_bytes()
    ours, returned = (
        sorted((task["data"] for task in json.loads(path.read_bytes())), key=lambda data: data["id"])
        for path in (output, STUDIO / "export.json")
    )
    assert ours == returned


@pytest.mark.parametrize("name", ["export.json", "snapshot.json"])
def test_a_real_label_studio_export(name):
    ratings = read_ratings(STUDIO / name)
    items = {item.id: item for item in ratings.items}
    assert sorted(ratings.raters) == ["1", "2"]
    assert items["008"].ratings == {"1": ("Signal",), "2": ("Signal",)}, "the later annotation stands"
    assert items["010"].ratings == {"1": ("Pedestrian", "Signal"), "2": ("Pedestrian",)}
    assert items["011"].ratings == {"1": ("Following & gaps",)}, "a cancelled annotation is no rating"
    assert "012" not in items, "a prediction is no rating"
    for (span,) in items["009"].spans.values():
        assert items["009"].text[span["start"] : span["end"]] == "A child ran out"


def test_label_studio_raters_go_by_email_when_asked():
    assert read_ratings(STUDIO / "snapshot.json", raters=["bob@example.org"]).raters == ["bob@example.org"]


def test_two_label_studios_each_with_a_user_one_are_two_raters(tmp_path):
    for name in ("ann", "bob"):
        result = {"type": "choices", "from_name": "topic", "value": {"choices": [name]}}
        task = {"data": {"id": 5}, "annotations": [{"completed_by": 1, "result": [result]}]}
        saved(tmp_path, json.dumps([task]), f"{name}.json")
    (item,) = read_ratings([tmp_path / "ann.json", tmp_path / "bob.json"]).items
    assert (item.id, item.ratings) == ("5", {"ann": ("ann",), "bob": ("bob",)})


@pytest.mark.parametrize(("name", "message"), [("export.csv", "as JSON"), ("tasks.json", "holds no ratings")])
def test_other_label_studio_files_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        read_ratings(STUDIO / name)


def test_merged_ratings_read_back_the_same(tmp_path):
    table = merge_ratings(STUDIO / "export.json", tmp_path / "merged.csv")
    assert dict(table.select("id", "label").rows())["010"] == ""
    before, after = (
        read_ratings(STUDIO / "export.json"),
        read_ratings(tmp_path / "merged.csv", raters=["1", "2"]),
    )
    assert [(i.id, i.ratings, i.spans) for i in after.items] == [(i.id, i.ratings, i.spans) for i in before.items]


def test_disagreements_go_to_a_meeting_and_come_back(tmp_path):
    ratings, meeting = saved(tmp_path, WIDE), tmp_path / "meeting.csv"
    sheet = consensus_sheet(ratings, meeting)
    assert sheet.rows() == [("2", "null", "None", "go", "")]
    write_table(sheet.with_columns(consensus=pl.lit("stop")), meeting)
    assert merge_ratings(ratings, consensus=meeting)["label"].to_list() == ["stop", "stop", "go"]
    assert merge_ratings([ratings, meeting])["label"].to_list() == ["stop", "stop", "go"]
    with pytest.raises(InputError, match="someone's work"):
        consensus_sheet(ratings, meeting)


def test_a_majority_settles_a_row():
    wide = {"id": ["1", "2"], "a": ["x", "x"], "b": ["y", "y"], "c": ["y", "z"]}
    assert merge_ratings(wide, raters=["a", "b", "c"])["label"].to_list() == ["y", ""]


def test_a_column_of_notes_is_no_rater_unless_named():
    sheet = {"id": ["1", "2"], "label": ["x", "y"], "rater_notes": ["hard", ""]}
    assert by_id(read_ratings(sheet)) == {"1": [("x",)], "2": [("y",)]}
    assert by_id(read_ratings(sheet, raters=["notes"])) == {"1": [("hard",)]}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", ["id,text,label\n7,red,y\n8,red,x\n", "text,label\nred,y\nred,x\n"])
def test_sheets_merge_when_one_has_lost_its_zeros_or_its_ids(tmp_path, other, order):
    files = [saved(tmp_path, "id,text,label\n007,red,x\n008,red,x\n", "ann.csv"), saved(tmp_path, other, "bob.csv")]
    table = merge_ratings(files[::order])
    assert table.select("id", "rater_ann", "rater_bob").rows() == [("007", "x", "y"), ("008", "x", "x")]


def test_without_ids_a_consensus_goes_to_the_disputed_one_of_a_repeated_text():
    wide = {"text": ["red", "red"], "rater_a": ["x", "x"], "rater_b": ["x", "y"]}
    meeting = consensus_sheet(wide).with_columns(consensus=pl.lit("z"))
    assert merge_ratings(wide, consensus=meeting)["label"].to_list() == ["x", "z"]
    assert merge_ratings([pl.DataFrame(wide), meeting])["label"].to_list() == ["x", "z"]


def test_merged_ratings_keep_who_spoke_and_what_the_raters_saw():
    table = merge_ratings({"id": ["1"], "label": ["x"], "Speaker ID": ["p"], "model_label": ["y"]})
    assert table.select("speaker_id", "model_label").rows() == [("p", "y")]


@pytest.mark.parametrize("command", ["ratings", "consensus"])
def test_one_of_several_sets_of_choices_can_be_named(cli, tmp_path, command):
    def annotation(who):
        results = [{"type": "choices", "from_name": n, "value": {"choices": [f"{n}{who}"]}} for n in ("mood", "topic")]
        return {"completed_by": who, "result": results}

    export = saved(tmp_path, json.dumps([{"data": {"id": 5}, "annotations": [annotation(1), annotation(2)]}]), "e.json")
    assert cli(command, export, "-o", tmp_path / "out.csv", "--label-column", "topic").status == 0
    assert "topic1,topic2" in (tmp_path / "out.csv").read_text()


def test_json_lines_saved_as_json(tmp_path):
    rows = [{"id": "1", "rater_a": "x", "rater_b": "y"}, {"id": "2", "rater_a": "x", "rater_b": "x"}]
    path = saved(tmp_path, "\n".join(map(json.dumps, rows)), "ratings.json")
    assert by_id(read_ratings(path)) == {"1": [("x",), ("y",)], "2": [("x",), ("x",)]}
