"""`xblocks narrate bench`. Tiny random models run every baseline's code; the pretrained ones are marked `slow`."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from narrate_folder import change, write_folder, write_video
from tiny_baselines import write_models

from xblocks_local.models.store import find_source
from xblocks_local.narrate.bench import Protocol, Result
from xblocks_local.narrate.bench.baselines import BASELINES, Baseline
from xblocks_local.narrate.bench.scoring import METRICS, Scorer, label_scores
from xblocks_local.narrate.bench.tasks import SETTINGS, Example, Trial, kinematics
from xblocks_local.narrate.events import read_events

QUICK = ["--seeds", "1", "--max-length", "20", "--device", "cpu"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("whole") / "NARRATE", videos=True)


@pytest.fixture
def folder(whole, tmp_path):
    return Path(shutil.copytree(whole, tmp_path / "NARRATE"))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def bench(cli, tmp_path):
    """Run the command, and give its table and what it printed."""

    def run(source, *options):
        result = cli("narrate", "bench", source, "-o", tmp_path / "out", *QUICK, *options)
        assert result.status == 0, result.err
        return pl.read_csv(tmp_path / "out/bench.csv"), result.out

    return run


def means(table, **where):
    return dict(table.filter(**where).select("baseline", "mean").rows())


def trial(setting, test=(), **fields):
    block = next(one for one in SETTINGS if one.name == setting)
    return replace(Trial(block, [], [], [], list(test), Protocol(), 0, "", Path(), "cpu", "compact"), **fields)


@pytest.mark.parametrize("task", ["t1", "t2", "t3"])
def test_every_classifier_learns(whole, tiny, bench, task):
    names = [one.name for one in BASELINES if task in one.tasks and not one.is_ours]
    options = "--epochs", "12", "--batch-size", "8", "--learning-rate", "0.005"
    table, _ = bench(whole, "--task", task, "--baseline", ",".join(names), *tiny, *options)
    # No explanation has L2, and only those given after the drive have L3.
    best = {"t1-in-vehicle": 1 / 3, "t1-post-drive": 2 / 3}
    majority = best | {"t3": 1 / 6}
    for (setting,), rows in table.filter(metric="macro_f1").group_by("setting"):
        wanted = dict.fromkeys(names, best.get(setting, 1)) | {"majority": majority.get(setting, 0)}
        assert means(rows, metric="macro_f1") == pytest.approx(wanted, abs=0.1), setting


def test_every_generator_writes(whole, tiny, bench, tmp_path):
    names = [one.name for one in BASELINES if "t4" in one.tasks and not one.is_ours]
    options = "--epochs", "12", "--batch-size", "12", "--learning-rate", "0.01"
    table, out = bench(whole, "--baseline", ",".join(names), *tiny, *options)
    rouge = means(table, metric="rouge_l")
    assert rouge.pop("zero-shot") < 0.3 < rouge.pop("random") < rouge["action"]
    assert min(rouge.values()) > 0.6, rouge
    assert all(0 < score <= 1 for score in means(table, metric="bertscore").values())
    assert re.search(r"\nt5 +18 .*\n +published +0.036±0.002 +0.238±0.010 +0.176±0.010 +0.895±0.003", out)
    assert re.search("t5: departs from the protocol: t5=.*; seeds=1; epochs=12", out)
    assert {path.suffix for path in (tmp_path / "out").rglob("*.*")} == {".json", ".csv", ""}


@pytest.mark.models
def test_our_own_rows(whole, tiny, bench):
    table, _ = bench(whole, "--baseline", "ours,templates", *tiny)
    assert table["setting"].n_unique() == len(SETTINGS) and table["not_run"].is_null().all()
    assert means(table, metric="accuracy")["ours"] > 0.6
    assert min(table.filter(metric="L1_SA")["mean"]) > 0.6
    assert min(table.filter(metric="weighted_f1")["mean"]) > 0.3
    assert means(table, metric="rouge_l")["templates"] > 0.6


@pytest.mark.models
def test_classes_that_we_lack_are_named(folder, cli, tmp_path):
    for path in sorted((folder / "metadata_json").iterdir())[47:]:
        path.unlink()
    change(folder, 45, driver_action_clean="honk")
    result = cli("narrate", "bench", folder, "-o", tmp_path / "out", "--task", "t3", "--baseline", "ours", *QUICK)
    assert "our taxonomy lacks 'honk', which" in result.err and "--label-map" in result.err


def test_what_is_missing_leaves_an_event_out_of_those_rows_only(folder, tiny, bench):
    (folder / "front_camera/abcd-0060_front_camera.mp4").unlink()
    (folder / "front_camera/abcd-0001_front_camera.mp4").write_text("not a video")
    change(folder, 61, speed=None)
    change(folder, 62, in_vehicle_explanation="", post_explanation="", primary_text="")
    names = "majority,tfidf,clip,kinematics,clip-kinematics,random"
    table, out = bench(folder, "--task", "t3,t4,t1-post-drive", "--baseline", names, *tiny)
    found = {row[:2]: row[2:] for row in table.select("setting", "baseline", "train", "test", "left_out").rows()}
    assert found == {
        ("t1-post-drive", "majority"): (24, 11, "22 with no explanation"),
        ("t1-post-drive", "tfidf"): (24, 11, "22 with no explanation"),
        ("t3", "majority"): (36, 18, None),
        ("t3", "tfidf"): (36, 17, "1 with no explanation"),
        ("t3", "clip"): (35, 17, "2 with no video"),
        ("t3", "kinematics"): (36, 17, "1 with no trace"),
        ("t3", "clip-kinematics"): (35, 16, "2 with no video, 1 with no trace"),
        ("t4", "random"): (36, 17, "1 with no explanation"),
    }
    assert "clip: left out 2 with no video." in out


def test_a_stopped_run_carries_on_and_a_change_is_noticed(folder, tiny, bench, monkeypatch):
    answer, seeds, stop_at = Baseline.answer, [], [2]

    def counted(baseline, one):
        if one.seed in stop_at:
            raise RuntimeError("stopped")
        seeds.append(one.seed)
        return answer(baseline, one)

    monkeypatch.setattr(Baseline, "answer", counted)
    options = "--task", "t3", "--baseline", "bert", "--epochs", "1", "--seeds", "1,2", *tiny
    with pytest.raises(RuntimeError, match="stopped"):
        bench(folder, *options)
    stop_at.clear()
    table, _ = bench(folder, *options)
    assert seeds == [1, 2] and table["seeds"][0] == 2 and table["sd"][0] is not None
    other_weights = next(option for option in tiny if "=roberta=" in option).replace("roberta", "bert", 1)
    for changed in (["--learning-rate", "0.1"], [other_weights]):
        bench(folder, *options, "--seeds", "1", *changed)
    assert seeds == [1, 2, 1, 1]
    assert set(bench(folder, "--task", "t3", "--baseline", "majority")[0]["baseline"]) == {"majority", "bert"}
    change(folder, 0, primary_text="I stopped.")
    assert set(bench(folder, *options, "--seeds", "1")[0]["baseline"]) == {"bert"}
    assert seeds[-2:] == [0, 1]


def test_every_departure_is_listed(whole, tiny, bench, tmp_path):
    pl.DataFrame([(e.id, e.split) for e in read_events(whole)], ["id", "split"], orient="row").write_csv(
        splits := tmp_path / "splits.csv"
    )
    (names := tmp_path / "map.csv").write_text("from,to\nspeed up,accelerate\n")
    changes = "--splits", splits, "--label-map", names, "--clean"
    table, _ = bench(whole, "--task", "t3,t4", "--baseline", "majority,zero-shot", *changes, *tiny)
    found = dict(table.select("baseline", "departures").rows())
    assert found["majority"] == "other splits; mapped labels; cleaned texts"
    assert found["zero-shot"].endswith(f"; max_length=20; {found['majority']}")


def test_a_new_method_embeds_the_clips_again(whole, tiny, tmp_path, monkeypatch):
    from xblocks_local.narrate.bench import video

    model = Protocol(models={"clip": next(one for one in tiny if "=clip=" in one).split("=")[-1]}).source("clip")
    for method in (1, 1, 2):
        monkeypatch.setattr(video, "METHOD", method)
        video.video_vectors(read_events(whole)[:1], model, "cpu", tmp_path / "vectors")
        assert len(list((tmp_path / "vectors").iterdir())) == method


def test_without_models_the_rest_runs(whole, bench, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XBLOCKS_HOME", str(tmp_path / "home"))
    table, out = bench(whole, "--task", "t2-fine")
    assert means(table, metric="macro_f1").items() >= {"tfidf": 1, "bert": None}.items()
    assert "xblocks models pull --narrate" in out
    asked = cli("narrate", "bench", whole, "-o", tmp_path / "out", "--baseline", "majority,bert")
    assert asked.status == 2 and "google-bert/bert-base-uncased is not installed" in asked.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--task", "t5"], "no task 't5'"),
        (["--task", "t1", "--baseline", "gpt2"], "no baseline 'gpt2'"),
        (["--model", "bert"], "bert=my-folder"),
        (["--model", "bort=x"], "cannot replace 'bort'"),
        (["--model", "bert=no/such"], "no/such is not installed"),
        (["--seeds", "1,1"], "different whole numbers"),
        (["--seeds", "one"], "--seeds must be numbers"),
        (["--epochs", "0"], "--epochs must be above 0"),
        (["--device", "cuda:99"], "no device 'cuda:99'"),
    ],
)
def test_bad_options(whole, cli, tmp_path, options, message):
    result = cli("narrate", "bench", whole, "-o", tmp_path / "out", *options)
    assert result.status == 2 and message in result.err
    assert not (tmp_path / "out").exists()


def test_a_table_of_events_needs_splits(whole, bench, cli, tmp_path):
    events = [
        {
            "text": e.text(),
            "action": e.action,
            "participant": e.participant,
            "speed": e.speed,
            "acceleration_x": e.speed,
        }
        for e in read_events(whole)
    ]
    (tmp_path / "e.json").write_text(json.dumps(events))
    assert "xblocks narrate split" in cli("narrate", "bench", tmp_path / "e.json", "-o", tmp_path / "out").err
    cli("narrate", "split", tmp_path / "e.json", "-o", tmp_path / "split.csv")
    table, _ = bench(tmp_path / "split.csv", "--task", "t3", "--baseline", "tfidf,kinematics")
    assert means(table, metric="accuracy") == pytest.approx({"tfidf": 1, "kinematics": 1}, abs=0.15)


def test_frames_and_traces_are_sampled_evenly(folder, tmp_path):
    from xblocks_local.narrate.bench.video import frames

    write_video(tmp_path / "fade.mp4", [10 * step for step in range(22)])
    greys = [np.asarray(image).mean() for image in frames(tmp_path / "fade.mp4")]
    assert greys == pytest.approx(range(0, 211, 30), abs=4)
    change(folder, 0, speed=[None if step == 3 else step for step in range(22)], acceleration_x=[5])
    assert kinematics(read_events(folder)[0]) == [*range(0, 22, 3), *[5] * 8]


def test_a_cut_recording_with_fewer_frames_than_packets_is_read(tmp_path):
    import av

    from xblocks_local.narrate.bench.video import frames

    write_video(tmp_path / "whole.mkv", [step % 250 for step in range(300)])
    with av.open(tmp_path / "whole.mkv") as whole, av.open(tmp_path / "cut.mkv", "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for packet in [packet for packet in whole.demux() if packet.size][200:]:
            packet.stream = stream
            cut.mux(packet)
    with av.open(tmp_path / "cut.mkv") as cut:
        assert sum(1 for _ in cut.decode()) < 100
    assert len(frames(tmp_path / "cut.mkv")) == 8


def test_the_best_epoch_stands():
    import torch

    from xblocks_local.narrate.bench.training import train

    model, ratings, weights = torch.nn.Linear(1, 1), iter([1, 3, 2, 3, 0]), []

    def judge():
        weights.append(model.weight.item())
        return next(ratings)

    train(trial("t3", train=[Example("a", [])]), model, lambda batch: model.weight.sum(), judge)
    assert len(set(weights)) == 5 and model.weight.item() == weights[3]


def test_label_scores_match_scikit_learn_and_the_papers_majority():
    from sklearn.metrics import f1_score

    wanted, given = np.random.default_rng(0).random((2, 50, 4)) < [0.5, 0.3, 0.1, 0]
    gold, answers = (
        [[name for name, has in zip("abcd", row, strict=True) if has] for row in m] for m in (wanted, given)
    )
    scores = label_scores(gold, answers, "abcd")
    for mean in ("macro", "weighted"):
        assert scores[f"{mean}_f1"] == pytest.approx(f1_score(wanted, given, average=mean, zero_division=0))
    # 47.6% of the paper's test events are of the commonest of ten actions.
    scores = label_scores([["0"]] * 179 + [["1"]] * 197, [["0"]] * 376, "0123456789")
    assert [round(scores[name], 3) for name in METRICS["action"]] == [
        Result("t3", "majority").published(name)[0] for name in METRICS["action"]
    ]


def test_fine_contexts_count_from_five_test_instances():
    test = [Example("", [name]) for name in "aaaaabbbb"]
    answers = [["a"]] * 5 + [[]] * 4
    for setting, wanted in (("t2-fine", 1), ("t2-in-vehicle", 0.5)):
        assert Scorer(Protocol(), "cpu").score(trial(setting, test, classes=["a", "b"]), answers)["macro_f1"] == wanted


def test_text_metrics(tiny):
    from xblocks_local.narrate.bench.text_metrics import find_wordnet

    encoder = next(option for option in tiny if "=bertscore=" in option).split("=")[-1]
    metrics = Scorer(Protocol(models={"bertscore": encoder}), "cpu").texts
    text = "I slowed down because the light was red"
    assert metrics.score([text], [text]) == pytest.approx(dict.fromkeys(metrics.score([text], [text]), 1), abs=0.01)
    assert set(metrics.score([text], [""]).values()) == {0}
    half = metrics.score([text], ["I slowed down because"])
    assert (half["bleu_4"], half["rouge_l"]) == pytest.approx((np.exp(-1), 2 / 3))
    if find_wordnet() is None:
        pytest.skip("METEOR needs WordNet")
    meteor = [metrics.score(["the car stops"], [f"the {word} stops"])["meteor"] for word in ("car", "auto", "cow")]
    assert meteor[0] == meteor[1] > meteor[2]
    assert metrics.score(["Red. Stop."], ["Red . Stop ."])["meteor"] > 0.99, "each sentence's full stop is a token"


STAND_INS = {
    "clip": "facebook/dinov2-small",
    "flan-t5": "google/flan-t5-small",
    "t5": "google-t5/t5-small",
    "gpt2": "distilbert/distilgpt2",
    "zero-shot": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


@pytest.mark.slow
@pytest.mark.parametrize("baseline", [one for one in BASELINES if one.models], ids=lambda one: one.name)
def test_pretrained_baselines(folder, bench, baseline):
    """With the paper's model if it is installed, or else a smaller one, on three events of each split."""
    for path in sorted((folder / "metadata_json").iterdir()):
        if int(path.stem[-4:]) not in (0, 1, 2, 36, 37, 38, 45, 46, 47):
            path.unlink()
    options = []
    for role in baseline.models:
        if not (
            name := next(filter(find_source, [Protocol().model(role), *filter(None, [STAND_INS.get(role)])]), None)
        ):
            pytest.skip("run `xblocks models pull --narrate`")
        options.append(f"--model={role}={name}")
    table, _ = bench(folder, "--task", baseline.tasks[-1], "--baseline", baseline.name, "--epochs", "1", *options)
    assert table["test"][0] == 3 and table["mean"].drop_nulls().len() >= 2
    if "video" in baseline.needs:
        assert table["mean"][0] > 0.99


def test_a_participant_in_two_splits_is_a_departure(bench, tmp_path):
    (tmp_path / "e.csv").write_text("text,action,split,participant\na,stop,train,P1\nb,stop,val,p2\nc,stop,test,p1\n")
    table, _ = bench(tmp_path / "e.csv", "--task", "t3", "--baseline", "majority")
    assert set(table["departures"]) == {"a participant in two splits"}
