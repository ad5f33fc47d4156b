import pytest

from cytotopics import InputError
from cytotopics.study.settings import read_study

SMALLEST = '[samples]\ntable = "samples.csv"\n'


def read(tmp_path, text):
    path = tmp_path / "study.toml"
    path.write_text(text, encoding="utf-8")
    return read_study(path)


def test_paths_are_relative_to_the_study_file(tmp_path):
    study = read(tmp_path, "\ufeff" + SMALLEST + "[preprocess]\ncompensation = 'comp\\m.csv'")
    assert study.samples.table == tmp_path / "samples.csv"
    assert study.preprocess.compensation == tmp_path / "comp" / "m.csv"


def test_words_and_odd_paths(tmp_path):
    study = read(tmp_path, SMALLEST + '[preprocess]\ncompensation = "None"\npanel = "~$p.xlsx"')
    assert study.preprocess.compensation == "none"
    assert study.preprocess.panel == tmp_path / "~$p.xlsx"


def test_a_whole_number_may_have_an_exponent(tmp_path):
    assert read(tmp_path, SMALLEST + "[preprocess]\nmin_cells = 1e3").preprocess.min_cells == 1000


def test_numbers_and_single_values_are_taken_as_lists_of_text(tmp_path):
    study = read(tmp_path, SMALLEST + 'time_order = [0, 3]\nexclude = "P1"')
    assert (study.samples.time_order, study.samples.exclude) == (["0", "3"], ["P1"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[cluster]\nneighbours = 5", r"\[cluster\] neighbours: unknown key. .*'neighbors'"),
        ("[topic]\nk = 3", "topic: unknown key. Did you mean 'topics'"),
        ('[[outcomes]]\nname = "a"\ncolum = "b"', "number 1 colum: unknown key. .*'column'"),
        ('[[outcomes]]\nname = "a"\nduration = "b"', "both duration and event"),
        ('[topics]\nk = "many"', r"\[topics\] k: .*integer.* Or: .*'auto'"),
        ("[topics]\nchains = 4", 'chains applies only with method = "gibbs"'),
        ("[topics]\neta = nan", r"\[topics\] eta"),
        ("k = 3", r"\[samples\] k: unknown key here. Move it to \[topics\]"),
        (
            '[[outcomes]]\nname = "a"\ncolumn = "a"\nordered = true\nreference = "b"',
            "reference applies only to levels that are not ordered",
        ),
        ('[[outcomes]]\nname = "a"\ncolumn = "a"\nstrata = "b"', "only with duration and event"),
        ('[stats]\ninteractions = [["a", "b"]]', "names 'a', which is not among"),
        ('[stats]\ninteractions = ["a", "b"]', "list pairs of outcomes"),
        ('[outcomes]\nname = "a"', "in double brackets"),
        ('[stats]\nratios = { a = ["b"] }', "ratios: write each as name = "),
        ("[topics]\nbootstrap = true", "bootstrap: give a whole number"),
        ("[preprocess]\ngating = false", "a file's path in quotes"),
        pytest.param("a = " + "[" * 5000, "not valid TOML", id="deep"),
        ("[topics\n", "not valid TOML.*line 3"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, SMALLEST + text)


def test_all_mistakes_are_listed_at_once(tmp_path):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, "sed = 1\n[samples]\n[topics]\nk = 1")
    assert len(refusal.value.problems) == 3
