import os

import pytest

from tools import layout
from tools import refresh as refresh_module
from tools.chapters.checks import chapter_problems
from tools.chapters.pairs import SUFFIXES
from tools.refresh import RefreshError, refresh


def texts(chapter):
    return [chapter.with_suffix(suffix).read_text(encoding="utf-8") for suffix in SUFFIXES]


def assert_refused(chapter, message, **options):
    before = texts(chapter)
    with pytest.raises(RefreshError, match=message):
        refresh(chapter, **options)
    assert texts(chapter) == before


@pytest.mark.slow
def test_refreshing_an_unchanged_pair_changes_no_byte(chapter):
    before = texts(chapter)
    refresh(chapter)
    assert texts(chapter) == before


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_edit_survives_even_in_the_older_file(chapter, edit, suffix):
    edit("Some prose", "Better prose", suffix)
    os.utime(chapter.with_suffix(suffix), (0, 0))
    refresh(chapter, prose_only=True)
    assert all("Better prose" in text for text in texts(chapter))
    assert "error 0.91 on 1000 rows" in texts(chapter)[1]
    assert chapter_problems(chapter) == []


def test_edits_to_both_files_need_a_choice(chapter, edit):
    edit("Some prose", "Script prose", ".py")
    edit("Some prose", "Notebook prose", ".ipynb")
    assert_refused(chapter, "Both files were edited")
    refresh(chapter, keep=".ipynb", prose_only=True)
    assert all("Notebook prose" in text for text in texts(chapter))


@pytest.mark.slow
def test_a_failing_cell_leaves_both_files_alone(chapter, edit):
    edit("0.91", "1 / 0", ".py")
    assert_refused(chapter, "ZeroDivisionError")


@pytest.mark.parametrize("suffixes", [[".py"], [".ipynb"], SUFFIXES])
def test_changed_code_cannot_keep_old_outputs(chapter, edit, suffixes):
    edit("1000", "2000", *suffixes)
    assert_refused(chapter, "code changed", prose_only=True)


def test_an_edit_made_during_the_run_is_kept(chapter, edit, monkeypatch):
    monkeypatch.setattr(refresh_module, "_execute", lambda *_: edit("Some", "Late", ".ipynb"))
    with pytest.raises(RefreshError, match="edited while it ran"):
        refresh(chapter)
    assert "Late prose" in texts(chapter)[1]


def test_a_chapter_is_picked_by_number_or_path(book, chapter):
    pages = layout.pages(book)
    assert layout.select(pages, ["01"]) == layout.select(pages, [f"{chapter}.py"]) == [chapter]
    with pytest.raises(SystemExit, match="01_small"):
        layout.select(pages, ["02"])
