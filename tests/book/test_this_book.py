"""The checks, applied to the real book. The other files here show that each can fail."""

import pytest

from tools import layout
from tools.chapters.checks import chapter_problems, convention_problems, pages_missing_from_contents


@pytest.mark.parametrize("chapter", layout.chapters(layout.ROOT), ids=lambda path: path.name)
def test_chapter_is_sound(chapter):
    assert chapter_problems(chapter) == []
    assert convention_problems(chapter) == []


def test_every_page_is_in_the_contents():
    assert pages_missing_from_contents(layout.ROOT) == []
