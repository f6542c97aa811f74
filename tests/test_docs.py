"""Every example in the docs runs, and every name and link in them exists."""

import doctest
import re
import zipfile

import pytest

import runtime_train
import runtime_train.pytorch
import runtime_train.testing

from .support import ROOT, python, script

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(
        r"^```(python|pycon)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            test = doctest.DocTestParser().get_doctest(
                code, names, page.name, str(page), 0
            )
            runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text()
    names = [*runtime_train.__all__, *runtime_train.pytorch.__all__]
    names += runtime_train.testing.__all__
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []


def test_the_lean_page_names_real_tests():
    laws = "".join(path.read_text() for path in (ROOT / "proofs_as_tests").glob("*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs" / "lean.md").read_text())
    assert len(named) > 16
    assert [name for name in named if f"def {name}(" not in laws] == []


def test_the_readmes_example_runs_from_a_wheel_and_is_typed(tmp_path):
    python("-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}")
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert list((tmp_path / "site").rglob("*.lean")) == []
    assert (tmp_path / "site" / "runtime_train_entry_points.py").exists()
    elsewhere = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    example = "".join(code for _, code in blocks(ROOT / "README.md")[:2])
    assert str(tmp_path) in script(
        f"{example}\nimport runtime_train; print(runtime_train)", **elsewhere
    )
    python("-m", "mypy", "--strict", "-c", example, **elsewhere)
