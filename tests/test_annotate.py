"""`annotate` and the `annotations` commands, with scripted screens and a real, tiny span tagger."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from doc_commands import ROOT, run_page
from hypothesis import given, settings
from hypothesis import strategies as st

from xblocks_local import InputError
from xblocks_local.annotation import annotate, marking, open_annotations, tagger
from xblocks_local.annotation.decoding import decode
from xblocks_local.annotation.examples import bundled_examples, read_examples
from xblocks_local.annotation.spans import character_f1, pieces, presence_f1
from xblocks_local.annotation.tagger import Tagger, read_manifest
from xblocks_local.context.encoder import Encoder
from xblocks_local.evaluation import label_studio
from xblocks_local.files import value_hash
from xblocks_local.models.profiles import load_profile

CLAUSES = {"L1_SA": "red light", "L2_SA": "braking now", "L3_SA": "might skid", "": "nice bakery"}
EVENT = "😀 nice bakery, red light, braking now, might skid"


class RealEncoder(Encoder):
    __init__ = Encoder.__init__  # taken before the script replaces it


def marked(text, spans):
    return [(span["label"][:2], text[span["start"] : span["end"]]) for span in spans]


def lines(folder):
    return [json.loads(line) for line in (Path(folder) / "annotations.jsonl").read_text().splitlines()]


def submitted(tasks, rater=1):
    """The export that Label Studio gives once each task's prediction has been accepted."""
    return [
        {"data": task["data"], "annotations": [{"completed_by": rater, "result": task["predictions"][0]["result"]}]}
        for task in tasks
    ]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A profile with a random one-layer encoder, and a tagger fitted on it to the `CLAUSES`."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    from xblocks_local.annotation.fitting import fit_tagger

    folder = tmp_path_factory.mktemp("tiny")
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ",", *" ".join(CLAUSES.values()).split()]
    BertTokenizer(vocab={word: at for at, word in enumerate(vocabulary)}).save_pretrained(folder / "encoder")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = BertModel(BertConfig(vocab_size=len(vocabulary), **sizes))
    torch.nn.init.zeros_(model.embeddings.position_embeddings.weight)
    model.save_pretrained(folder / "encoder")
    chance, examples = random.Random(0), []
    for _ in range(600):
        text = ", ".join(chance.choices([*CLAUSES.values(), "?"], k=5))
        found = ((level, match) for level in CLAUSES if level for match in re.finditer(CLAUSES[level], text))
        spans = [{"start": match.start(), "end": match.end(), "label": level} for level, match in found]
        examples.append({"text": text, "sa_spans": spans})
    profile = load_profile().model_copy(update={"encoder": str(folder / "encoder"), "quick_encoder": None})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XBLOCKS_HOME", str(folder / "home"))
        fit_tagger(folder / "tagger", examples=[examples], alone=True, profile=profile)
        return Tagger(folder / "tagger", profile)


@pytest.fixture
def work(script, tiny, tmp_path, monkeypatch):
    """A folder to work in, where the tiny tagger stands in for the bundled one."""
    monkeypatch.chdir(tmp_path)
    for part in (tiny.folder.parent / "encoder", tiny.folder.parent / "home/graphs"):
        shutil.copytree(part, Path(os.environ["XBLOCKS_HOME"], part.name), dirs_exist_ok=True)
    for module in ("tagger", "fitting"):
        monkeypatch.setattr(f"xblocks_local.annotation.{module}.Encoder", RealEncoder)
    monkeypatch.setattr(tagger, "BUNDLED_FOLDER", tiny.folder)
    rows = [{"id": "007", "text": EVENT, "action": "mine"}, {"id": "b", "text": " "}, {"id": "c", "text": "red light"}]
    (tmp_path / "events.json").write_text(json.dumps(rows))
    return tmp_path


@pytest.fixture
def tasks(work, cli):
    assert cli("annotate", "events.json", "-o", "out").status == 0
    assert cli("annotations", "export", "out", "-o", "tasks.json").status == 0
    return json.loads((work / "tasks.json").read_text())


def test_each_row_gets_its_layers(work, cli):
    result = cli("annotate", "events.json", "-o", "out")
    first, empty, _ = lines("out")
    assert marked(EVENT, first["sa_spans"]) == [("L1", "red light"), ("L2", "braking now"), ("L3", "might skid")]
    opened = open_annotations("out")
    groups = {label.name: label.group for label in opened.contexts.taxonomy.labels}
    assert first["contexts"] and set(first["groups"]) == {groups[name] for name in first["contexts"]}
    assert first["action"] in opened.actions.taxonomy.names and len(opened.actions.taxonomy.names) == 10
    assert (first["id"], first["input_action"], first["status"]) == ("007", "mine", "ok")
    assert (empty["contexts"], empty["action"], empty["sa_spans"], empty["status"]) == ([], "", [], "empty")
    assert "red light[L1], braking now[L2]" in result.out and "Without labels: empty 1." in result.out
    assert list(opened.rows()) == lines("out")
    assert {path.stat().st_mode & 0o077 for path in (work / "out").iterdir()} == {0}


@pytest.mark.parametrize(("first", "levels"), [([0, 1, 0, 0], ["L1", "L2"]), ([0, 0, 1, 0], ["L2"])])
def test_a_doubtful_clause_is_marked_only_if_its_level_is_absent(first, levels):
    text, doubtful = "red light, so off we go", [0.6, 0, 0.4, 0]
    scores = np.log(np.array([first] * 2 + [[1, 0, 0, 0]] * 2 + [doubtful] * 3) + 1e-4)
    assert [level for level, _ in marked(text, decode(text, scores))] == levels


def test_an_invisible_character_gets_no_span(work):
    assert next(annotate(["nice bakery, \u200e"]).rows())["sa_spans"] == []


def test_a_layer_outlives_the_temporary_annotations_it_came_from(work):
    run = annotate(["red light"]).actions
    assert run.labels()["text"].to_list() == ["red light"]
    folder, run = run.path, None
    assert not folder.exists()


def test_only_rows_said_to_be_reviewed_teach_and_one_without_spans_does():
    red = [{"start": 0, "end": 3, "label": "L1_SA"}]
    rows = [{"text": f"red {said}", "sa_spans": red, "reviewed": said} for said in (1, 0, None, "no")]
    rows.append({"text": "bakery", "sa_spans": [], "reviewed": True, "sa_labels_post": ""})
    assert read_examples(rows) == {"red 1": red, "bakery": []}


def test_a_long_text_keeps_its_spans_to_the_end(work):
    long, endless = ", ".join([EVENT] * 40), "red light " * marking.MOST_CHARACTERS
    first, second = annotate([long, endless]).rows()
    assert (first["status"], first["action"]) == ("too_long", "")
    assert [level for level, _ in marked(long, first["sa_spans"])] == ["L1", "L2", "L3"] * 40
    assert first["sa_spans"][-1]["end"] == len(long)
    assert (second["status"], second["sa_spans"]) == ("too_long", [])


def test_stopped_work_resumes_and_updates_without_repeats(work, monkeypatch):
    texts, asked, mark = [f"red light {number}" for number in range(5)], [], Tagger.mark

    def stopping(self, part):
        if len(asked) == 2 and not (work / "stopped").exists():
            (work / "stopped").touch()
            raise KeyboardInterrupt
        asked.extend(part)
        return mark(self, part)

    monkeypatch.setattr(Tagger, "mark", stopping)
    monkeypatch.setattr(marking, "_TEXTS_AT_ONCE", 2)
    with pytest.raises(KeyboardInterrupt):
        annotate(texts * 2, "out")
    with pytest.raises(InputError, match="unfinished"):
        open_annotations("out")
    annotate(texts * 2, "out")
    assert asked == texts and len(lines("out")) == 10
    with pytest.raises(InputError, match="--update"):
        annotate(["might skid", *texts], "out")
    assert len(list(open_annotations("out").rows())) == 10
    annotate(["might skid", *texts], "out", update=True)
    assert asked == [*texts, "might skid"] and [row["text"] for row in lines("out")] == ["might skid", *texts]


def test_nothing_of_the_users_is_overwritten(work, cli):
    assert "holds no annotations" in cli("annotate", "events.json", "-o", ".").err
    cli("annotate", "events.json", "-o", "out")
    (work / "out/annotations.jsonl").write_text("mine")
    cli("annotate", "events.json", "-o", "out")
    assert [path.read_text() for path in work.glob("out/annotations-edited-*")] == ["mine"]


def test_a_tagger_is_tied_to_its_files_its_base_and_its_results(work, cli, tiny, monkeypatch):
    def refusal(*options):
        result = cli("annotate", "events.json", "-o", "out", *options)
        assert result.status == 2
        return result.err

    cli("annotate", "events.json", "-o", "out")
    assert "is not a span tagger" in refusal("--tagger", "out")
    (shutil.copytree(tiny.folder, work / "copy") / "head.safetensors").write_text("other")
    assert "is damaged" in refusal("--tagger", "copy")
    (work / "copy/tagger.json").write_text(tiny.manifest.model_copy(update={"format": 2}).model_dump_json())
    assert "Upgrade" in refusal("--tagger", "copy")
    monkeypatch.setattr(tagger, "METHOD", 0)
    assert "another tagger" in refusal()
    Path(os.environ["XBLOCKS_HOME"], "encoder/model.safetensors").write_text("other")
    assert "no encoder of the profile" in refusal()


def test_text_stays_text_and_spans_have_colour(work, cli, monkeypatch):
    from rich.console import Console

    from xblocks_local.annotation import display

    annotate(["<script>x</script> [bold] \x1b[2J {{ 1 }} [SEP], red light"], "out")
    monkeypatch.setattr(display, "out", Console(force_terminal=True, color_system="truecolor", no_color=False))
    shown = cli("annotations", "show", "out").out
    assert "[bold] \\x1b[2J" in shown and "48;2;159;211;245mred light" in shown
    page = (work / "out/report.html").read_text()
    assert "&lt;script&gt;x" in page and '<mark class="L1_SA" data-ends="L1">red light</mark>' in page
    assert not re.search(r"https?:|src=|@import|url\(", page)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is absent")
def test_the_report_filters_its_rows_in_a_browser(tasks, work):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        page = browser.new_page()
        page.goto((work / "out/report.html").as_uri())
        page.select_option("[name=level]", "L3_SA")
        assert page.locator("#table .text:visible").all_text_contents() == [EVENT]
        page.fill("[name=words]", "tram")
        assert page.inner_text("#showing") == "0 of 3"


def test_reviews_come_back_from_label_studio_and_last(tasks, work, cli):
    before = lines("out")
    assert [task["data"]["id"] for task in tasks] == ["007", "c"]
    export = submitted(tasks[:1])
    action, contexts, *spans = export[0]["annotations"][0]["result"]
    action["value"]["choices"], contexts["value"]["choices"] = ["turn"], ["Weather Adaptation", "Curve Negotiation"]
    spans[0]["value"] |= {"start": 3, "end": 14, "text": "nice bakery"}  # in UTF-16 units
    (work / "export.json").write_text(json.dumps([*export, {"data": tasks[1]["data"], "annotations": []}]))
    assert "1 reviewed" in cli("annotations", "import", "out", "export.json").out
    cli("annotate", "events.json", "-o", "out")
    first, *others = lines("out")
    assert marked(EVENT, first["sa_spans"]) == [("L1", "nice bakery"), ("L2", "braking now"), ("L3", "might skid")]
    assert (first["action"], first["contexts"]) == ("turn", ["Weather Adaptation", "Curve Negotiation"])
    assert first["reviewed"] and not first["needs_review"] and others == before[1:]

    assert cli("annotations", "fit", "--examples", "out/annotations.jsonl", "--alone", "-o", "mine").status == 0
    assert read_manifest(work / "mine").examples == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"id": "c"', '"id": "z"', "match no row"),
        ('"id": "c"', '"id": "007"', "several annotations"),
        ("L3_SA", "L4_SA", "label 'L4_SA'"),
        ('"end": 9', '"end": 99', "0 to 99"),
        ('"choices": ["', '"choices": ["un', "lacks"),
        ('"annotations"', '"drafts"', "no submitted annotation"),
    ],
)
def test_a_bad_export_changes_nothing(tasks, work, cli, old, new, message):
    before = lines("out")
    export = json.dumps(submitted(tasks)).replace('"text": "red light", "labels"', '"labels"')
    (work / "export.json").write_text(export.replace(old, new))
    result = cli("annotations", "import", "out", "export.json")
    assert result.status == 2 and message in result.err
    assert list(open_annotations("out").rows()) == before


def test_an_export_of_labels_alone_does_not_wipe_the_spans(tasks, work, cli):
    export = submitted(tasks[:1])
    export[0]["annotations"][0]["result"] = export[0]["annotations"][0]["result"][1:2]
    (work / "export.json").write_text(json.dumps(export))
    assert "no spans or actions" in cli("annotations", "import", "out", "export.json").err
    assert len(lines("out")[0]["sa_spans"]) == 3


def test_a_corpus_with_nothing_to_mark(work):
    assert [row["status"] for row in annotate([" "]).rows()] == ["empty"]


def test_only_narrates_marked_training_events_are_learnt(tmp_path):
    (tmp_path / "metadata_json").mkdir()
    spans = [{"start": 0, "end": 3, "label": "L1_SA"}]
    for number, (split, marks) in enumerate([("train", spans), ("train", None), ("test", spans)]):
        fields = {"in_vehicle_explanation": f"Red {number}", "sa_labels_in_vehicle": marks, "split": split}
        event = {"event_uid": str(number), "csv": fields}
        (tmp_path / f"metadata_json/{number}.json").write_text(json.dumps(event))
    assert read_examples(tmp_path) == {"Red 0": spans}


def test_a_span_dragged_after_emoji_in_a_real_label_studio(work, cli):
    export = ROOT / "tests/fixtures/label_studio/spans-export.json"
    annotate([task["data"] for task in json.loads(export.read_text())], "out")
    assert cli("annotations", "import", "out", export).status == 0
    [row] = lines("out")
    assert marked(row["text"], row["sa_spans"]) == [("L1", "red light"), ("L2", "braking now"), ("L3", "might skid")]
    assert (row["action"], row["reviewed"]) == ("not stop", True)


def test_one_of_several_raters_is_chosen(tasks, work, cli):
    export = submitted(tasks)
    export[0]["annotations"].append({"completed_by": {"id": 2, "email": "b@lab.example"}, "result": []})
    (work / "export.json").write_text(json.dumps(export))
    assert "--rater" in cli("annotations", "import", "out", "export.json").err
    assert "Choose one of: '1', '2'" in cli("annotations", "import", "out", "export.json", "--rater", "3").err
    cli("annotations", "import", "out", "export.json", "--rater", "b@lab.example")
    assert [len(row["sa_spans"]) for row in lines("out")] == [0, 0, 1]


PARTS = [*CLAUSES.values(), ", ", " ", ". ", "\n", "\r\n", "\\n", "😀", "👩‍👩‍👧", "e\u0301", "İ", "\u200b", "[SEP]"]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=3), max_size=80).map("".join))
def test_offsets_hold_for_any_text(tiny, tmp_path_factory, text):
    [spans] = tiny.mark([text])
    bounds = [at for span in spans for at in (span["start"], span["end"])]
    assert bounds == sorted(bounds) and all(0 <= at <= len(text) for at in bounds)
    assert all(words and words == words.strip() for _, words in marked(text, spans))
    cut = list(pieces(text, spans))
    assert "".join(piece for piece, *_ in cut) == text
    assert [(level[:2], piece) for piece, level, _ in cut if level] == marked(text, spans)

    def read_back(export):
        (path := tmp_path_factory.getbasetemp() / "export.json").write_text(json.dumps(export))
        return label_studio.read_answers(path)[0].spans

    export = submitted([label_studio.task({"text": text}, {"action": ["stop"]}, spans)])
    assert read_back(export) == spans
    for result in export[0]["annotations"][0]["result"][1:]:
        result["value"] |= {at: len(text[: result["value"][at]].encode("utf-16-le")) // 2 for at in ("start", "end")}
    assert marked(text, read_back(export)) == marked(text, spans)


def test_the_span_scores():
    def spans(*parts):
        return [{"start": start, "end": end, "label": f"L{level}_SA"} for level, start, end in parts]

    gold, answers = [spans((1, 0, 10), (2, 10, 20)), spans((1, 0, 10))], [spans((1, 0, 5), (2, 10, 20)), []]
    assert presence_f1(gold, answers).value == pytest.approx((2 / 3 + 1) / 2)
    assert character_f1(gold, answers).value == pytest.approx((10 / 25 + 1) / 2)


def test_the_manual(work, cli, monkeypatch):
    from xblocks_local.annotation import fitting

    def review():
        (work / "export.json").write_text(json.dumps(submitted(json.loads((work / "tasks.json").read_text()))))

    monkeypatch.setattr(fitting, "bundled_examples", dict)
    (work / "events.csv").write_text(f'text\n"{EVENT}"\n')
    run_page("docs/annotating.md", cli, {"export.json": review})
    assert lines("annotated")[0]["reviewed"]


def test_the_shipped_weights_are_of_the_shipped_events_and_small():
    assert read_manifest(ROOT / "taxonomy/fitted-spans").examples_sha256 == value_hash(bundled_examples())
    assert sum(path.stat().st_size for path in ROOT.glob("taxonomy/fitted-*/*")) < 10e6


@pytest.mark.models
def test_the_shipped_models_on_a_plain_event():
    text = "There was a kid on a scooter near the kerb, so I eased right off. He could've shot out onto the road."
    [row] = annotate([text]).rows()
    assert row["action"] == "slow down"
    assert [level for level, _ in marked(text, row["sa_spans"])] == ["L1", "L2", "L3"]
