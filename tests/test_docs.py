"""The manual's commands, code and study files run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path
from typing import get_args

import pytest

from cytotopics import cli
from cytotopics.study.settings import Study

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)([^\n]*)\n(.*?)^```", re.M | re.S)


def run_command(words):
    if words[0] == "cytotopics" and words[1] != "demo":  # the demo has a test of its own
        cli.main(words[1:])
    elif words[0] == "make":
        subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
    else:
        assert words in (["pip", "install", "."], ["cytotopics", "demo"])


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text(encoding="utf-8"))], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    if page.name == "melanoma.md":
        table = request.getfixturevalue("data") / "melanoma" / "supplementary_s1.csv"
        shutil.copyfile(table, tmp_path / table.name)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, options, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(text, names)
        elif language == "sh":
            for line in text.splitlines():
                run_command(shlex.split(line, comments=True))
        elif title := re.search(r'title="(.+?)"', options):
            with Path(title[1]).open("a" if "append" in options else "w", encoding="utf-8") as file:
                file.write(text)
        else:
            settings = tomllib.loads(text)
            Study.model_validate(
                settings | {"samples": {"table": "t", **settings.get("samples", {})}}
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_study_file_page_sets_every_setting_and_no_other():
    page = (ROOT / "docs" / "study-file.md").read_text("utf-8")
    listed = set()
    for _, _, text in BLOCK.findall(page):
        for name, section in tomllib.loads(text).items():
            for each in section if isinstance(section, list) else [section]:
                keys = [key for own in each.values() for key in own] if name == "panels" else each
                listed |= {(name, key) for key in keys} if isinstance(each, dict) else {("", name)}
    assert listed == {("", "name"), ("", "seed")} | {
        (name, key)
        for name, field in Study.model_fields.items()
        for section in (field.annotation, *get_args(field.annotation))
        for key in getattr(section, "model_fields", ())
    }
