"""Reading and printing files of manifests, and the flags that say which."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from truready.errors import InputError

if TYPE_CHECKING:
    from truready.manifests.text.stream import Stream

files_argument = click.argument("files", nargs=-1, metavar="[FILE]...")
workloads_flag = click.option(
    "--workload",
    "workloads",
    multiple=True,
    metavar="[KIND/]NAME",
    help="Act only on this workload. You can repeat the flag.",
)
crds_flag = click.option(
    "--crds",
    multiple=True,
    metavar="FILE",
    help="A file with the chart's CRDs, as `helm show crds` prints them. They are only read, "
    "and are not part of the output.",
)


def read_streams(files: Sequence[str], *, may_be_joined: bool = False) -> list["Stream"]:
    """Read files of manifests.

    With `may_be_joined`, a file can be the output of `helm show crds`. It is not printed.
    """
    from truready.manifests.text.joined_files import separated
    from truready.manifests.text.stream import MAX_BYTES, Stream

    contents, room = [], MAX_BYTES
    for path in files:
        try:
            with click.open_file(path, "rb") as file:
                contents.append(("standard input" if path == "-" else path, file.read(room + 1)))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        if (room := room - len(contents[-1][1])) < 0:
            raise InputError(f"the input is larger than the limit of {MAX_BYTES // 10**6} MB")
    return [Stream(separated(text) if may_be_joined else text, source) for source, text in contents]


def joined(streams: Sequence["Stream"]) -> bytes:
    texts = [str(stream) for stream in streams]
    if len(texts) > 1:
        texts = ["---\n" + text.removeprefix("\ufeff").removesuffix("\n") + "\n" for text in texts]
    return "".join(texts).encode()
