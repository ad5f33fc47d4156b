import re
from pathlib import Path

import cytotopics
from cytotopics.notices import Notice, by_sample, notice, remark
from cytotopics.wording import explanations, warnings
from cytotopics.wording.warnings import warning


def test_a_notice_reads_the_same_once_stored():
    found = notice("unusual_cells", samples=["a", "b"], markers=["CD3", "CD4, CD8"])
    stored = Notice.model_validate_json(found.model_dump_json())
    assert warning(stored).startswith("The cells of 'a (CD3)', 'b (CD4, CD8)' lie far from")


def test_a_remark_follows_its_file_or_its_samples():
    assert warning(remark("{odd}.", file="a.csv")) == "a.csv: {odd}."
    grouped = by_sample({"s1": ["x.", "y."], "s2": ["x."]})
    assert list(map(warning, grouped)) == ["Samples 's1', 's2': x.", "Sample 's1': y."]


def test_every_kind_that_is_raised_has_its_words():
    source = "".join(p.read_text("utf-8") for p in Path(cytotopics.__file__).parent.rglob("*.py"))
    raised = set(re.findall(r'\bnotice\(\s*"(\w+)"', source))
    worded = "".join(Path(each.__file__).read_text("utf-8") for each in (explanations, warnings))
    assert len(raised) > 30
    assert raised - set(re.findall(r'^    "(\w+)":', worded, re.M)) == set()
