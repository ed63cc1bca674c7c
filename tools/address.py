"""Set the repository's address in _config.yml and in every chapter, without running one."""

import argparse
import re
import subprocess
from pathlib import Path

from tools import layout
from tools.chapters.checks import stale_chapter
from tools.chapters.site_links import site_address
from tools.refresh import refresh

# As a browser shows it, or as git holds it. A user name or a token before the host is dropped.
_GITHUB = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(?:www\.)?github\.com[:/](?P<owner>[\w-]+)/(?P<name>[\w.-]+?)(?:\.git)?/?",
    re.IGNORECASE,
)
_EXAMPLE = "make address URL=https://github.com/OWNER/NAME"


def public_address(given: str) -> str:
    """Return a GitHub repository's address in the one form that Colab and pip both take."""
    if not (parts := _GITHUB.fullmatch(given.strip())):
        # The address is not repeated, since it may hold a token.
        raise SystemExit(
            f"That is no repository on GitHub, which Colab and Pages need. Run: {_EXAMPLE}"
        )
    return f"https://github.com/{parts['owner']}/{parts['name']}"


def address_from_git(root: Path) -> str:
    """Return the address of the remote ``origin``."""
    command = ["git", "config", "--get", "remote.origin.url"]
    origin = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    if not origin:
        raise SystemExit(f"git knows no remote named origin. Add one, or run: {_EXAMPLE}")
    return origin


def set_address(root: Path, url: str) -> None:
    """Write the address everywhere. If any chapter would first have to run, write nothing."""
    chapters = layout.chapters(root)
    if stale := [chapter.name for chapter in chapters if stale_chapter(chapter)]:
        raise SystemExit(f"Nothing was changed. First run `make refresh` for {', '.join(stale)}.")
    config = root / "_config.yml"
    text = re.sub(
        r"(?m)^  url: .*$", f'  url: "{url}"', config.read_text(encoding="utf-8"), count=1
    )
    config.write_text(text, encoding="utf-8", newline="\n")
    for chapter in chapters:
        refresh(chapter, prose_only=True)


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", help="default: that of git's remote named origin")
    url = public_address(parser.parse_args().url or address_from_git(layout.ROOT))
    set_address(layout.ROOT, url)
    print(f"The book now names {url}. Commit and push, and it will be at {site_address(url)}")


if __name__ == "__main__":
    main()
