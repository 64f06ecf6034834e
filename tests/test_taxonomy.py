import pytest

from xblocks_local import InputError, load_taxonomy
from xblocks_local.context.fitted import Fitted
from xblocks_local.files import bundled
from xblocks_local.taxonomy import MOST_LABELS, read_examples


@pytest.mark.parametrize(("name", "labels"), [("driving-contexts", 32), ("driving-actions", 10)])
def test_the_shipped_fit_is_of_the_shipped_taxonomy(name, labels):
    fitted, source = load_taxonomy(name), load_taxonomy(bundled(f"taxonomy/{name}.toml"))
    assert fitted.fingerprint == source.fingerprint, "run `make adapters`"
    assert len(source.labels) == labels and set(source.examples["label"]) == set(source.names)
    assert sum((fitted.folder / file).stat().st_size for file in Fitted.load(fitted.folder).files) < 30e6


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt", "null\n1\n"),
        ("t.json", '["null", 1]'),
        ("t.toml", 'labels = ["null", 1]'),
        ("t.csv", "Name;Definition\n null ;nothing\n1;\n"),
    ],
)
def test_a_list_or_table_of_names_is_a_taxonomy(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert load_taxonomy(tmp_path / name).names == ["null", "1"]


def test_extends_inherits_labels_and_examples_through_a_renaming(pets, tmp_path):
    (tmp_path / "examples.csv").write_text("text,label\nwoof,HOUND\n")
    (tmp_path / "child").mkdir()
    (tmp_path / "child/t.toml").write_text(
        'extends = "../pets.toml"\n'
        'labels = [{ name = "canine", aliases = ["dog"] }, { name = "fish", examples = ["blub"] }]'
    )
    child = load_taxonomy(tmp_path / "child/t.toml")
    assert child.names == ["cat", "cat flap", "canine", "fish"]
    assert child.labels[2].definition == "barks fetches"
    assert child.examples.select("text", "label").rows() == [("woof", "canine"), ("blub", "fish")]


def test_examples_may_have_several_labels_with_or_without_a_main_one(pets):
    table = {"text": ["a", "b", "c"], "label": ["dog", "", ""], "labels": ["cat|dog", "cat | dog", ""]}
    assert read_examples(table, load_taxonomy(pets)).rows() == [
        ("a", "dog", "dog|cat", ""),
        ("b", "", "cat|dog", ""),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("labels = [", "not valid TOML"),
        ('name = "x"', "no labels"),
        ('labels = ["Stop", "stop "]', "duplicate labels or aliases: 'stop'"),
        ('labels = ["a", { name = "b", aliases = ["A"] }]', "duplicate"),
        ('labels = ["a", { name = "b", defintion = "x" }]', "labels no. 2.defintion is not a known key"),
        ('labels = [{ definition = "x" }]', "labels no. 1.name is missing"),
        ('labels = ["a|b"]', "separates labels"),
        ('extends = "t.toml"', "extends itself"),
        ('labels = ["a"]\nexamples = "gone.csv"', "gone.csv does not exist"),
    ],
)
def test_a_broken_taxonomy_is_named_with_its_fault(tmp_path, content, message):
    (tmp_path / "t.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        load_taxonomy(tmp_path / "t.toml")


def test_an_example_with_an_unknown_label_is_refused(pets):
    with pytest.raises(InputError, match="lacks: 'fish'"):
        read_examples([{"text": "blub", "label": "fish"}], load_taxonomy(pets))


def test_a_run_named_after_a_bundled_taxonomy_does_not_hide_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "driving-contexts").mkdir()
    assert len(load_taxonomy("driving-contexts").labels) == 32


@pytest.mark.parametrize("name", ["t.json", "t.toml"])
def test_the_number_of_labels_has_a_limit(tmp_path, name):
    def load(count):
        (tmp_path / name).write_text(("labels = " if name == "t.toml" else "") + str(list(range(count))))
        return load_taxonomy(tmp_path / name)

    assert len(load(MOST_LABELS).labels) == MOST_LABELS
    with pytest.raises(InputError, match="5,001 labels, and the limit is 5,000"):
        load(MOST_LABELS + 1)


def test_rows_kept_for_scoring_are_not_learnt_but_can_check_a_prompt(pets):
    rows = [{"text": split, "label": "cat", "Split": split} for split in ("train", "Test", "val", "other")]
    assert read_examples(rows, load_taxonomy(pets))["text"].to_list() == ["train", "other"]
    assert read_examples(rows, load_taxonomy(pets), every_split=True).height == 4
