"""The NARRATE reader, statistics, splits and cleaning, and the commands of docs/narrate.md."""

import json
import re
from random import Random

import polars as pl
import pytest
from doc_commands import ROOT, run_page
from hypothesis import given
from hypothesis import strategies as st
from narrate_folder import EVENTS, change, write_folder

from xblocks_local import InputError
from xblocks_local.annotation.examples import read_examples
from xblocks_local.corpus import read_corpus
from xblocks_local.corpus.narrate_spans import place
from xblocks_local.narrate.cleaning import Cleaner, clean_transcripts
from xblocks_local.narrate.events import read_events
from xblocks_local.narrate.splitting import split_events


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "NARRATE")


@pytest.fixture(scope="module")
def cleaner():
    return Cleaner()


def test_the_folder_is_a_corpus_of_primary_texts(folder):
    table = read_corpus(folder)
    assert table.height == EVENTS
    assert table.select("id", "text", "timing", "action", "label").row(0) == (
        "abcd-0000",
        "I slowed down because the light was red.",
        "in_vehicle",
        "slow down",
        "Traffic Signal Compliance",
    )
    recalled = table.row(3, named=True)
    assert recalled["timing"] == "post_drive"
    assert [span["label"] for span in json.loads(recalled["sa_spans"])] == ["L1_SA", "L3_SA"]
    assert read_corpus(folder, split="val").height == 9
    assert read_corpus(folder, text_column="post_explanation")["text"][0] == ""


@pytest.mark.parametrize(
    "fields",
    [
        {"context_fine_grained": "traffic_signal_compliance", "context_high_level": float("nan")},
        {"context_fine_grained": "['Traffic Signal Compliance']", "driver_action_clean": "Slow_Down"},
        *({"driver_action_clean": missing} for missing in (None, "", float("nan"))),
        {"context_fine_grained": "traffic-signal compliance", "context_high_level": "traffic-compliance"},
        {"sa_labels_in_vehicle": [{"start": 25, "end": 42, "text": "The light was red", "labels": ["L1_SA"]}]},
        {"sa_L1_iv": "1.0", "sa_L2_iv": False, "sa_L3_iv": "", "post_explanation": float("nan"), "split": "Train"},
        {"sa_labels_in_vehicle": '[{"start": 22, "end": 39, "text": "the light was red", "labels": ["L1_SA"]}]'},
        {
            "sa_labels_in_vehicle": [
                {"value": {"start": 23, "end": 40, "text": "the light was red", "labels": ["L1_SA"]}}
            ]
        },
    ],
)
def test_other_shapes_read_alike(folder, fields):
    def seen(event):
        labels = event.action, event.context_fine_grained, event.context_high_level, event.split
        return labels, event.spans("in_vehicle"), event.levels("in_vehicle"), event.text("post_drive")

    before = seen(read_events(folder)[0])
    change(folder, 0, **fields)
    assert seen(read_events(folder)[0]) == before


@pytest.mark.parametrize(
    ("text", "start", "end", "quoted", "wanted"),
    [
        ("🚗🚗🚗 go go go", 7, 9, "go", (7, 9)),
        ("🚗🚗 go go go", 5, 7, "go", (3, 5)),
        ("a red\nlight", 2, 11, "red\\nlight", (2, 11)),
        ("a red\\nlight", 0, 1, "red\\nlight", (2, 12)),
        ("The car, the car", 0, 7, "the car", (0, 7)),
        ("A car, a car", 9, 14, "a car", (7, 12)),
    ],
)
def test_a_quote_places_its_span(text, start, end, quoted, wanted):
    assert place(start, end, quoted, text) == wanted


def test_the_papers_spellings_are_our_labels():
    names = "vehicle following|route-preparation lane change|speed-limit adherence|cut in accommodation|u-turn"
    (event,) = read_events([{"text": "t", "labels": names, "action": "Lane-change", "groups": "Special zones & stops"}])
    assert event.context_fine_grained == [
        *("Vehicle Following Adjustment", "Route Preparation Lane Change", "Speed Limit Adherence"),
        *("Cut-In Accommodation", "u-turn"),
    ]
    assert (event.action, event.context_high_level) == ("lane change", ["Special Zones and Stops"])


@pytest.mark.parametrize("trace", ["[1, nan, 3]", "1,,3", [1, None, "3"], "[1, null, 3.0]"])
def test_traces_with_gaps(folder, trace):
    change(folder, 0, speed=trace)
    assert read_events(folder)[0].speed == [1, None, 3]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("speed", {"mean": 3}),
        ("acceleration_x", [[0, 1.5]]),
        ("split", "holdout"),
        ("sa_L2_iv", 7),
        ("post_explanation", ["two", "parts"]),
        ("context_fine_grained", "[{'taxonomy': 1}]"),
        ("driver_action_clean", 4),
        ("sa_labels_in_vehicle", [{"start": 0, "end": 999, "label": "L1_SA"}]),
        ("sa_labels_in_vehicle", [{"start": 0, "end": 4, "label": "L4_SA"}]),
        ("sa_labels_in_vehicle", [{"start": 0, "end": 4, "label": "L1_SA", "text": "elsewhere"}]),
        ("sa_labels_in_vehicle", [[0, 4]]),
    ],
)
def test_a_value_that_does_not_fit_is_named(folder, cli, field, value):
    change(folder, 9, **{field: value})
    result = cli("narrate", "stats", folder)
    assert result.status == 2
    assert f"abcd-0009.json: csv.{field}" in result.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "csv must be an object"),
        ('{"event_uid": "abcd-0000", "csv": {}}', "is also that of"),
        ('{"csv": {}, "assets": ["../front_camera/a.mp4"]}', "assets names"),
    ],
)
def test_a_file_that_does_not_fit_is_named(folder, cli, content, message):
    (folder / "metadata_json/zz.json").write_text(content)
    result = cli("narrate", "stats", folder)
    assert result.status == 2 and "zz.json" in result.err and message in result.err


@pytest.mark.models
def test_stats(folder, cli, tmp_path):
    change(folder, 0, in_vehicle_explanation=None, primary_text=None)
    result = cli("narrate", "stats", folder, "-o", tmp_path / "s")
    total = pl.read_csv(tmp_path / "s/stats-splits.csv").row(-1, named=True)
    counts = {"participants": 7, "events": 63, "in_vehicle": 41, "post_drive": 42, "both": 21, "neither": 1}
    assert total.items() >= (counts | {"in_vehicle_words_mean": 8, "post_drive_words_mean": 16}).items()
    # Every in-vehicle explanation is shorter than every post-drive one.
    assert "8 in the vehicle, 16 after the drive. Mann-Whitney U = 0.0" in result.out
    awareness = pl.read_csv(tmp_path / "s/stats-awareness.csv")
    assert awareness["share"].to_list() == [1, 0, 0, 0, 1, 0, 1, 0]
    assert pl.read_csv(tmp_path / "s/stats-words.csv").row(0) == ("trouble", 0, 42, 42)
    assert pl.read_csv(tmp_path / "s/stats-labels.csv").filter(label="speed up").row(0)[3:] == (12, 3, 6, 0, 21)
    assert "Merging Integration" in (tmp_path / "s/stats-figure.svg").read_text()


def test_splits_are_disjoint_and_balanced(cli, tmp_path):
    """Drivers are of two kinds, and only five ever reverse."""
    rows = [
        {"text": "t", "who": f"{person:03}", "action": action}
        for person in range(20)
        for action in ["stop" if person % 2 else "turn"] * 9 + ["reverse" if person < 5 else "other"]
    ]
    pl.DataFrame(rows).write_csv(tmp_path / "e.csv")
    arguments = "narrate", "split", tmp_path / "e.csv", "--participant-column", "who", "--shares", "6,2,2", "-o"
    assert re.search(r"train +12 +120 +60.0%", cli(*arguments, tmp_path / "s.csv").out)
    table = read_corpus(tmp_path / "s.csv")
    assert table.select("who", "split").n_unique() == 20 and table["who"][0] == "000"
    assert dict(table.filter(action="stop")["split"].value_counts().rows()) == {
        "train": 54,
        "validation": 18,
        "test": 18,
    }
    assert sorted(table.filter(action="reverse")["split"]) == ["test", "train", "train", "train", "validation"]
    cli(*arguments, tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_text() == (tmp_path / "s.csv").read_text()
    assert "exists already" in cli(*arguments, tmp_path / "e.csv").err


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("text\na\n", [], "--participant-column"),
        ("words\na\n", [], "e.csv. Add it"),
        ("id,text\n1,a\n1,b\n", [], "e.csv has duplicate ids: '1'. Give every row an id of its own."),
        ("text,participant\na,1\nb,2\n", [], "three participants"),
        ("text,participant\na,1\nb,\n", [], "names no participant for '2'"),
        ("text,participant\na,1\n", ["--shares", "80,20"], "three numbers"),
        ("text,participant,timing\na,1,later\nb,2,\nc,3,\n", [], "timing is 'later'"),
    ],
)
def test_split_refuses(cli, tmp_path, table, options, message):
    (tmp_path / "e.csv").write_text(table)
    result = cli("narrate", "split", tmp_path / "e.csv", "-o", tmp_path / "s.csv", *options)
    assert result.status == 2 and message in result.err


def held(event):
    """All that the statistics and the benchmarks read of an event, but for its split."""
    said = [(event.text(t), event.spans(t), event.levels(t)) for t in ("in_vehicle", "post_drive") if event.text(t)]
    labels = event.action, event.context_fine_grained, event.context_high_level, event.participant
    return event.id, event.text(), said, labels, event.speed, event.acceleration_x, event.video


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("command", ["split", "clean"])
def test_a_table_made_from_the_folder_holds_its_events(folder, cli, tmp_path, command, ending):
    unflagged = {f"sa_L{level}_iv": None for level in (1, 2, 3)}
    change(folder, 0, sa_labels_in_vehicle=None, speed=[1, None, 3])
    change(folder, 1, sa_labels_in_vehicle=None, **unflagged)
    change(folder, 2, sa_labels_in_vehicle=[], **unflagged)
    change(folder, 3, post_explanation=None)
    change(folder, 6, primary_text="um, a summary")
    change(
        folder,
        7,
        post_explanation="um, so i changed lanes for my exit, or else i would have been in quite a lot of trouble",
    )
    assert cli("narrate", command, folder, "-o", tmp_path / f"t.{ending}").status == 0
    wanted = read_events(folder, clean=command == "clean")
    assert list(map(held, read_events(tmp_path / f"t.{ending}"))) == list(map(held, wanted))


@pytest.mark.parametrize("command", ["split", "clean"])
def test_clips_are_found_from_a_table_written_elsewhere(cli, tmp_path, command):
    (tmp_path / "data").mkdir()
    (clip := tmp_path / "data/a.mp4").touch()
    (tmp_path / "data/e.csv").write_text(f"text,participant,Video\na,1,a.mp4\nb,2,{clip}\nc,3,06d501fd\n")
    cli("narrate", command, tmp_path / "data/e.csv", "-o", tmp_path / "t.csv")
    assert read_corpus(tmp_path / "t.csv")["Video"].to_list() == ["data/a.mp4", str(clip), "06d501fd"]
    assert clip.samefile(read_events(clean_transcripts(tmp_path / "data/e.csv"))[0].video)


def test_cleaning_examples_of_the_manual(cleaner):
    pairs = re.findall(r"`([^`]+)` → `([^`]+)`", (ROOT / "docs/narrate.md").read_text(encoding="utf-8"))
    assert len(pairs) == 5
    assert [cleaner.clean(raw)[0] for raw, _ in pairs] == [cleaned for _, cleaned in pairs]


@pytest.mark.parametrize(
    "text",
    [
        "I err on the safe side, within 50 mm of the kerb.",
        "The tradie's ute was manoeuvring, so I signalled and favoured the centre.",
        "Do you know the ER exit, e.g. the one at 7 a.m. on Moggill Rd. near Coles?",
        "The aircon was off, and the gap beside the pushie was squeezy.",
        "Uh-oh... it was 1,200 m or .5 km away, i.e. close.",
        "",
    ],
)
def test_cleaning_leaves_good_text_alone(cleaner, text):
    assert cleaner.clean(text)[0] == text


@pytest.mark.parametrize(
    ("raw", "cleaned"),
    [
        ("I went right, um, behind him was a truck", "I went right, behind him was a truck."),
        ("No, you know, cars came and, you know, I waited, uh", "No, cars came and I waited."),
        ("a van (um, white) um stopped", "A van (white) stopped."),
    ],
)
def test_a_filler_takes_no_meaning_with_it(cleaner, raw, cleaned):
    assert cleaner.clean(raw)[0] == cleaned


@pytest.mark.parametrize("raw", ["I braked because um it was red", "I braked because, um, it was red"])
def test_a_span_that_starts_on_a_filler_gains_no_word(cleaner, raw):
    text, [span] = cleaner.clean(raw, [{"start": raw.index("um"), "end": len(raw), "label": "L1_SA"}])
    assert text[span["start"] : span["end"]].rstrip(".") == "it was red"


WORDS = ["um", "uh,", "Erm.", "light", "dont", "pedestrain", "i", "red.", ",", "🚗", " ", "\n", "kerb,ahead"]


@given(*[st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join)] * 3)
def test_a_span_stays_on_its_words(cleaner, before, inside, after):
    marked = f"first {inside} last"
    span = {"start": len(before) + 1, "end": len(before) + 1 + len(marked), "label": "L1_SA"}
    text, (moved,) = cleaner.clean(f"{before} {marked} {after}", [span])
    assert re.fullmatch("[Ff]irst.*[Ll]ast", text[moved["start"] : moved["end"]])


def test_clean_command(cli, tmp_path):
    raw = "um, 🚗 the the pedestrain, uh, stepped out near yerongas shcool"
    spans = [(0, 3, "L2_SA"), (0, raw.index(", uh"), "L1_SA"), (raw.index("uh"), raw.index(" near"), "L3_SA")]
    row = {"id": "007", "text": raw, "sa_spans": [dict(zip(("start", "end", "label"), s, strict=True)) for s in spans]}
    (tmp_path / "e.jsonl").write_text(json.dumps(row))
    result = cli("narrate", "clean", tmp_path / "e.jsonl", "--protect", "Shcool", "-o", tmp_path / "c.csv")
    assert "Changed 1 of 1" in result.out
    found = read_corpus(tmp_path / "c.csv").row(0, named=True)
    assert (found["id"], found["raw_text"]) == ("007", raw) and found["text"].endswith("shcool.")
    quoted = [found["text"][span["start"] : span["end"]] for span in json.loads(found["sa_spans"])]
    assert quoted == ["🚗 the the pedestrian", "stepped out"]


RED = [{"start": 4, "end": 7, "label": "L1_SA"}]


@pytest.mark.parametrize(
    ("row", "options", "timing"),
    [
        ({"text": "um, red", "sa_labels_in_vehicle": RED}, {}, "in_vehicle"),
        ({"text": "um, red", "sa_labels_post": RED, "timing": "post-drive", "sa_spans": ""}, {}, "post_drive"),
        ({"text": "um, red", "post_explanation": "um, red", "sa_spans": RED}, {}, "post_drive"),
        ({"post_explanation": "um, red", "sa_labels_post": RED}, {"text_column": "post_explanation"}, "post_drive"),
        ({"said": "um, red", "sa_spans": RED}, {"text_column": "said"}, "in_vehicle"),
    ],
)
def test_every_column_of_spans_moves_with_its_text(row, options, timing):
    (event,) = read_events(clean_transcripts([row], **options))
    assert [one for one in ("in_vehicle", "post_drive") if event.text(one)] == [timing]
    assert (event.text(timing), event.spans(timing)) == ("Red.", [{"start": 0, "end": 3, "label": "L1_SA"}])


def test_a_named_column_is_cleaned_in_its_place(folder, cli, tmp_path):
    change(folder, 6, post_explanation="um, red", sa_labels_post=RED, remark="uh, fine")
    result = cli("narrate", "clean", folder, "--text-column", "post_explanation", "-o", tmp_path / "c.csv")
    assert "Changed 1 of 63" in result.out and "raw_post_explanation" in result.out
    assert list(map(held, read_events(tmp_path / "c.csv"))) == list(map(held, read_events(folder, clean=True)))
    row = clean_transcripts(folder, text_column="remark").row(6, named=True)
    assert (row["remark"], row["raw_remark"], row["post_explanation"]) == ("Fine.", "uh, fine", "um, red")


def test_events_are_cleaned_only_when_asked(folder):
    change(folder, 0, in_vehicle_explanation="um, so i slowed, since the light was red", primary_text=None)
    assert read_events(folder)[0].text().startswith("um")
    assert read_events(folder, clean=True)[0].text() == "So I slowed, since the light was red."


def test_a_table_of_events_and_a_label_map():
    rows = [
        {"text": "a", "Action": "Braking", "labels": "lights|Wait, then go", "post_explanation": "b"},
        {"text": "c", "Action": "turn", "labels": "", "post_explanation": "c"},
    ]
    first, second = read_events(rows, label_map={"braking": "slow down", "lights": "traffic signal compliance"})
    assert first.action == "slow down"
    assert first.context_fine_grained == ["Traffic Signal Compliance", "Wait, then go"]
    assert [(event.text("in_vehicle"), event.text("post_drive")) for event in (first, second)] == [
        ("a", "b"),
        ("", "c"),
    ]


def write_ratings():
    random = Random(0)
    truth = [[random.random() < 0.6 for _ in range(3)] for _ in range(60)]
    tables = {}
    for rater in "abc":
        marks = [[int(level != (random.random() < 0.15)) for level in levels] for levels in truth]
        tables[rater] = pl.DataFrame(marks, ["L1", "L2", "L3"], orient="row").with_columns(
            levels=pl.Series(["|".join(f"L{at + 1}" for at in range(3) if row[at]) or "none" for row in marks]),
            fine=pl.Series(["x|y" if row[0] else "x" if row[1] else "z" for row in marks]),
        )
        tables[rater].with_row_index("id").write_csv(f"{rater}.csv")
    return tables


@pytest.mark.models
def test_the_manual_and_table_3(script, folder, cli, monkeypatch):
    from nltk.metrics import agreement, masi_distance
    from sklearn.metrics import cohen_kappa_score
    from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

    monkeypatch.chdir(folder.parent)
    read_corpus(folder).rename({"participant": "driver"}).write_ndjson("events.jsonl")
    a, b, c = write_ratings().values()

    def meet():
        pl.read_csv("meeting.csv").with_columns(consensus=1).write_csv("meeting.csv")

    def unfitted(*args):
        return cli(*args, *(["--taxonomy", ROOT / "taxonomy/driving-contexts.toml"] if args[0] == "classify" else []))

    results = run_page("docs/narrate.md", unfitted, {"meeting.csv": meet})
    assert json.loads((folder.parent / "run/evaluation.json").read_text())["headline"]["rows"] == 18
    level, combination, fine = (json.loads(result.out)["raters"] for result in results[-6:-3])

    together = aggregate_raters(list(zip(a["L1"], b["L1"], c["L1"], strict=True)))[0]
    assert level["fleiss_kappa"]["value"] == pytest.approx(fleiss_kappa(together))
    assert level["fleiss_kappa"]["low"] < level["fleiss_kappa"]["value"] < level["fleiss_kappa"]["high"]
    pair = next(pair for pair in level["pairs"] if (pair["first"], pair["second"]) == ("a", "c"))
    assert pair["cohen_kappa"]["value"] == pytest.approx(cohen_kappa_score(a["L1"], c["L1"]))
    assert pair["observed"]["value"] == pytest.approx((a["L1"] == c["L1"]).mean())
    for found, column in ((combination, "levels"), (fine, "fine")):
        sets = [[frozenset(cell.split("|")) for cell in table[column]] for table in (a, c)]
        coded = [(rater, item, labels) for rater, cells in enumerate(sets) for item, labels in enumerate(cells)]
        (pair,) = found["pairs"]
        assert pair["alpha_masi"]["value"] == pytest.approx(
            agreement.AnnotationTask(coded, masi_distance).alpha(), 0.01
        )
        assert pair["jaccard"]["value"] == pytest.approx(
            sum(len(x & y) / len(x | y) for x, y in zip(*sets, strict=True)) / 60
        )
        assert pair["observed"]["value"] == pytest.approx((a[column] == c[column]).mean())

    assert pl.read_csv("L1.csv")["label"].to_list() == (a["L1"] + b["L1"] + c["L1"] >= 2).cast(int).to_list()
    assert pl.read_csv("L3.csv")["label"].to_list() == (a["L3"] | c["L3"]).to_list()


def test_a_table_made_from_the_folder_teaches_what_the_folder_does(folder, tmp_path):
    change(folder, 0, sa_labels_in_vehicle=None)
    clean_transcripts(folder, tmp_path / "cleaned.csv")
    rows = read_corpus(tmp_path / "cleaned.csv").filter(pl.col("split") == "train", pl.col("sa_spans") != "")
    assert set(read_examples(tmp_path / "cleaned.csv")) == set(rows["text"])
    assert "Left" not in read_examples([{"text": "Left", "sa_spans": "", "Split": "Dev"}, *rows.to_dicts()])


def test_a_labs_own_spelling_of_the_columns():
    row = {"Text": "a", "Post Explanation": "b", "SA Labels Post": [], "Speed": "1 2", "action": "x"}
    [event] = read_events([row], label_map=[{"from": "x", "to": "stop"}])
    assert (event.post_explanation, event.levels("post_drive"), event.speed) == ("b", [], [1, 2])
    assert event.model_dump()["action"] == "stop"


def test_groups_follow_only_from_contexts_that_are_all_known():
    rows = [{"text": "a", "labels": labels} for labels in ("Weather Adaptation", "Weather Adaptation|Give way")]
    assert [len(event.context_high_level) for event in read_events(rows)] == [1, 0]


def test_decimal_commas_are_not_read_as_more_samples():
    assert read_events([{"text": "a", "speed": "12,13, 14.5"}])[0].speed == [12, 13, 14.5]
    with pytest.raises(InputError, match="decimal commas"):
        read_events([{"text": "a", "speed": "12,5;13,0"}])


def test_the_clip_is_the_cameras_video(tmp_path):
    (tmp_path / "metadata_json").mkdir()
    event = {"csv": {}, "assets": ["front_camera/times.csv", "front_camera/clip.mp4"]}
    (tmp_path / "metadata_json/a.json").write_text(json.dumps(event))
    assert read_events(tmp_path)[0].video.endswith("clip.mp4")


def test_a_participant_is_one_however_spelt():
    rows = [{"text": "a", "participant": name} for name in ("P1", "p1", "07", "7", "ann", "Ann ")]
    splits = split_events(rows)["split"]
    assert splits[::2].to_list() == splits[1::2].to_list()
