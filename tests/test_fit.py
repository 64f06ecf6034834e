"""`fit`, with a tiny encoder made on the spot. One test also adapts the real SmolLM2-135M."""

import json
import shutil
from itertools import product

import pytest

import xblocks_local
from xblocks_local import InputError, fit_taxonomy, load_taxonomy
from xblocks_local.context.fitted import Fitted
from xblocks_local.fit import training
from xblocks_local.fit.lessons import make_lessons
from xblocks_local.models.profiles import Tier, load_profile
from xblocks_local.taxonomy import read_examples

CUES = {"cat": ["miaows", "naps"], "cat flap": ["swings", "jams"], "dog": ["growls", "digs"]}
WHO, WHEN = ["mine", "yours", "hers", "his", "ours"], ["today", "often", "again", "now", "outside", "daily"]
EXAMPLES = [
    {"text": f"{who} {cue} {when}", "label": label}
    for label, cues in CUES.items()
    for who, cue, when in product(WHO, cues, WHEN)
]
PROBES = ["his growls daily", "ours naps now", "hers jams often"]


@pytest.fixture
def profile(tmp_path, monkeypatch):
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    words = [word for cues in CUES.values() for word in cues] + WHO + WHEN + ["cat", "flap", "dog"]
    vocabulary = {word: at for at, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 64,
        "initializer_range": 0.1,
    }
    BertModel(BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(tmp_path / "encoder")
    BertTokenizer(vocab=vocabulary).save_pretrained(tmp_path / "encoder")
    monkeypatch.setattr("xblocks_local.fit.screen._RATE", 1e-3)
    return load_profile().model_copy(update={"encoder": str(tmp_path / "encoder"), "quick_encoder": None})


@pytest.fixture
def fit(pets, profile, tmp_path):
    def run(name="fitted", taxonomy=pets, **options):
        return fit_taxonomy(taxonomy, tmp_path / name, **{"profile": profile, "mode": "screen"} | options)

    return run


def label(taxonomy, profile, **options):
    return xblocks_local.classify(PROBES, taxonomy=taxonomy, profile=profile, **options)


def test_a_fitted_screen_learns_is_scored_and_can_be_copied(fit, profile, tmp_path):
    result = fit(examples=[EXAMPLES])
    assert (result.held_out, result.scores) == (27, {"screen": 1.0})
    run = label(shutil.move(result.path, tmp_path / "copy"), profile)
    assert run.labels()["label"].to_list() == ["dog", "cat", "cat flap"]
    assert run.info["calibrated_on"] == "27 held-out rows of your own rated examples"
    assert len(run.learnt()) == len(EXAMPLES)
    with pytest.raises(InputError, match="exists already"):
        fit("copy", examples=[EXAMPLES])


def test_a_quick_encoder_is_fitted_beside_the_main_one(fit, profile):
    paired = profile.model_copy(update={"quick_encoder": profile.encoder})
    folder = fit(examples=[EXAMPLES], profile=paired).path
    both, alone = label(folder, paired), label(folder, profile)
    assert both.labels()["label"].to_list() == alone.labels()["label"].to_list() == ["dog", "cat", "cat flap"]
    assert both.info["quick_encoder"]["adapted"] and not alone.info["quick_encoder"]
    assert alone.info["calibrated_on"].endswith("that this profile lacks")


def test_a_fit_that_no_longer_matches_is_refused(fit, profile, tmp_path):
    folder = fit(examples=[EXAMPLES]).path
    stored = (folder / "taxonomy.json").read_text()
    (folder / "taxonomy.json").write_text(stored.replace("purrs", "hisses"))
    with pytest.raises(InputError, match=r"taxonomy\.json has changed"):
        label(folder, profile)
    (folder / "taxonomy.json").write_text(stored)
    with (tmp_path / "encoder/model.safetensors").open("ab") as weights:
        weights.write(b" ")
    with pytest.raises(InputError, match="was fitted on encoder"):
        label(folder, profile)
    (folder / "fitted.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        label(folder, profile)


def test_an_interrupted_fit_carries_on_to_the_same_weights(fit, monkeypatch, tmp_path):
    whole = fit("whole", examples=[EXAMPLES])
    save, saved = training._save, []

    def save_then_stop(*arguments):
        save(*arguments)
        saved.append(arguments[-1])
        if saved == [1, 2, 3]:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "_CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(training, "_save", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        fit(examples=[EXAMPLES])
    assert not (tmp_path / "fitted").exists()
    assert Fitted.load(fit(examples=[EXAMPLES]).path).files == Fitted.load(whole.path).files
    assert saved[:4] == [1, 2, 3, 4] and not (tmp_path / "fitted.fitting").exists()


def test_a_taxonomy_with_examples_is_fitted_on_first_use_only(pets, profile, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("XBLOCKS_HOME", str(tmp_path / "home"))
    taxonomy = load_taxonomy(pets)
    taxonomy = taxonomy.with_examples(read_examples(EXAMPLES, taxonomy))
    for first in (True, False):
        assert label(taxonomy, profile, mode="screen").labels()["label"].to_list() == [
            "dog",
            "cat",
            "cat flap",
        ]
        assert ("Fitting the screen" in capsys.readouterr().err) == first


def test_a_run_teaches_with_its_corrections_but_not_its_evaluation_sample(fit, profile, tmp_path, monkeypatch):
    monkeypatch.setattr("xblocks_local.fit.calibrate.FEWEST_ROWS", 10)  # how many rows the tiny model is sure of varies
    texts = [example["text"] for example in EXAMPLES]
    run = xblocks_local.classify(
        texts, tmp_path / "run", taxonomy=fit("first", examples=[EXAMPLES]).path, profile=profile
    )
    xblocks_local.sample(run, tmp_path / "gold.csv")
    drawn = set(xblocks_local.corpus.read_corpus(tmp_path / "gold.csv")["text"])
    corrected = next(text for text in texts if text not in drawn)
    run.correct({str(texts.index(corrected) + 1): ["dog"]})
    result = fit(runs=[run])
    learnt = dict(load_taxonomy(result.path).examples.select("text", "label").rows())
    assert learnt[corrected] == "dog" and len(learnt) > 100 and not drawn & set(learnt)
    assert "another run's models" in result.calibrated_on


def test_guessed_labels_are_learnt_but_never_scored_on(fit, pets, profile, monkeypatch, tmp_path):
    monkeypatch.setenv("XBLOCKS_HOME", str(tmp_path / "home"))
    result = fit(examples=[EXAMPLES[::30]], unlabelled=[example["text"] for example in EXAMPLES])
    assert result.examples > 50 and result.held_out == 1 and result.calibrated_on is None
    again = fit("again", taxonomy=result.path, examples=EXAMPLES[1:3])
    assert again.held_out == 1 and again.examples > 50


def test_a_large_fit_is_added_to_rather_than_begun_again(fit, profile, monkeypatch):
    monkeypatch.setattr("xblocks_local.fit.stages._EVERY_EXAMPLE_COUNTS_BELOW", 0)
    first = fit("first", examples=[EXAMPLES])
    second = fit(taxonomy=first.path, examples=[[{"text": "growls growls", "label": "dog"}]])
    before, after = Fitted.load(first.path), Fitted.load(second.path)
    assert (after.encoder.lessons, after.unseen, second.scores) == (6, before.unseen, {"screen": 1.0})


def test_a_trace_is_built_from_telling_words_and_the_definition(pets):
    taxonomy = load_taxonomy(pets)
    examples = [{"text": "Well, it is the one that growls at the postman", "label": "dog"}, *EXAMPLES]
    trace = make_lessons(taxonomy.with_examples(read_examples(examples, taxonomy)))[0].trace
    assert trace == '"is the one that growls at the postman": barks fetches'


@pytest.mark.models
def test_fitted_tiers_write_traces_that_the_engine_serves(fit, profile, monkeypatch, tmp_path):
    monkeypatch.setattr("xblocks_local.fit.tiers._RATE", 2e-3)
    small = Tier(model=profile.tiers[0].model, fit_lessons=96, fit_layers=6)
    profile = profile.model_copy(update={"tiers": [small] * 3})
    result = fit(examples=[EXAMPLES[::4]], profile=profile, mode=None)
    assert set(result.scores) == {small.name, "screen", "race", "cascade"}
    run = label(result.path, profile, mode="race")
    assert all(tier["adapted"] for tier in run.info["tiers"])
    assert any(trace.startswith('"') and '": ' in trace for trace in run.votes()["trace"])
    (tmp_path / "other.jinja").write_text("{{ text }}")
    with pytest.raises(InputError, match="another prompt"):
        label(result.path, profile, prompt=tmp_path / "other.jinja")
    with pytest.raises(InputError, match=f"was fitted on {small.name}"):
        label(result.path, profile.model_copy(update={"tiers": load_profile().tiers}))
