"""Finding a full data set's files: in the user's folder, or by a checked download."""

import os
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

Folder = str | os.PathLike[str]
CACHE_VARIABLE = "SPURIOUS_UTILS_CACHE"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteFile:
    """A published file, with its checksum written as ``algorithm:digest``."""

    url: str
    checksum: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def locate(
    remote: RemoteFile, folder: Folder | None, *, download: bool, subfolders: tuple[str, ...] = ()
) -> Path:
    """Return the file from ``folder``, as published or unzipped; download it only if asked to."""
    root = None if folder is None else Path(folder).expanduser()
    places = [root, *(root / subfolder for subfolder in subfolders)] if root else []
    for place, name in product(places, [remote.name.removesuffix(".gz"), remote.name]):
        if (place / name).is_file():
            return place / name
    if download:
        return _fetch(remote, root)
    lack = (
        f"is not in {' or '.join(map(str, places))}" if root else "does not ship with the package"
    )
    raise FileNotFoundError(
        f"{remote.name} {lack}. Name the folder that holds it, or ask for the download "
        "(download=True, or --download on the command line)."
    )


def _fetch(remote: RemoteFile, folder: Path | None) -> Path:
    """Download a file unless a good copy is there. It gets its name only once it is checked."""
    # Imported here because importing pooch prints a warning in a notebook without ipywidgets.
    import pooch

    if folder is None:
        folder = Path(os.environ.get(CACHE_VARIABLE) or pooch.os_cache("spurious_utils"))
    try:
        path = pooch.retrieve(
            remote.url, remote.checksum, fname=remote.name, path=folder, downloader=_receive
        )
    except (OSError, ValueError) as error:
        # _receive raises only OSError, so a ValueError is pooch's check.
        mismatch = f"the file does not have the checksum {remote.checksum}, so it is incomplete "
        cause = error if isinstance(error, OSError) else mismatch + "or it has changed"
        raise OSError(
            f"Could not download {remote.url} to {folder}{_by_way_of(remote.url)}: {cause}. "
            f"Nothing was saved. Try again, or fetch {remote.name} yourself and name its folder."
        ) from error
    return Path(path)


def _receive(url: str, draft: str, _: object) -> None:
    from pooch import HTTPDownloader

    try:
        HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, draft, None)
    except (OSError, ValueError) as error:  # A badly written proxy address is a ValueError.
        raise OSError(f"{type(error).__name__}: {error}") from error
    with open(draft, "rb") as file:
        if re.search(rb"<(!doctype )?html", file.read(200), re.IGNORECASE):
            raise OSError("a web page came in its place, as from a network that wants a sign-in")


def _by_way_of(url: str) -> str:
    """Name the proxy's setting, and not its address, which may hold a password."""
    address, proxies = urlsplit(url), getproxies()
    kind = next((kind for kind in (address.scheme, "all") if kind in proxies), None)
    if kind is None or proxy_bypass(address.netloc):
        return ""
    return f" through your proxy (see {kind}_proxy)"
