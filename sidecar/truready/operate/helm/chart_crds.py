"""Reads the CRDs in a chart's crds/ folders, which a post-renderer never sees.

`helm show crds` has those of disabled subcharts too. `helm template` leaves those out, but
away from the cluster a chart's templates can fail. So Helm renders a copy with no templates.
"""

import io
import re
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from truready.errors import InputError
from truready.manifests.text.joined_files import separated
from truready.manifests.text.stream import Stream
from truready.operate.helm import process
from truready.operate.helm.program import Helm, is_installed
from truready.operate.releases import History

#: The files that say which subcharts are on.
_DESCRIPTIONS = ("Chart.yaml", "requirements.yaml", "values.yaml", ".helmignore")
_VALUE_FLAGS = re.compile(r"--values|--set(?:-.*)?")
_NOT_FOR_PULL = ("--debug", "--output")

File = tuple[PurePosixPath, bytes]


async def read_crds(helm: Helm, history: History) -> Stream:
    """Return the CRDs of the chart, and of the subcharts that this release turns on."""
    with tempfile.TemporaryDirectory(prefix="truready-") as name:
        chart, copy = Path(helm.chart), Path(name) / "chart"
        if helm.flag("--repo") or "://" in helm.chart or not chart.exists():
            flags = helm.flags_for("pull", _NOT_FOR_PULL)
            await _run(helm, "pull", helm.chart, f"--destination={name}", *flags)
            chart = next(path for path in Path(name).iterdir() if path.suffix != ".prov")
        try:
            files = dict(_files_of(chart))
        except (OSError, tarfile.TarError, EOFError) as error:
            raise InputError(f"cannot read the chart {helm.chart}: {error}") from error
        if not any("crds" in path.parts for path in files):
            return Stream(b"", "the chart's crds/")
        for path, content in files.items():
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            (copy / path).write_bytes(
                _for_any_cluster(content) if path.name == "Chart.yaml" else content
            )
        has_subcharts = any(path.parts[0] == "charts" for path in files)
        values = await _values(helm, history) if has_subcharts else []
        text = await _run(helm, "template", str(copy), "--include-crds", *values)
    return Stream(separated(text.encode()), "the chart's crds/")


async def _run(helm: Helm, verb: str, *words: str) -> str:
    done = await process.run([helm.path, verb, *words], helm.inputs, may_prompt=True)
    if done.status:
        raise InputError(f"cannot read the CRDs of the chart {helm.chart}: {done.error}")
    return done.output


def _for_any_cluster(description: bytes) -> bytes:
    """Return a Chart.yaml that asks for no version of Kubernetes.

    Away from the cluster, Helm would hold `kubeVersion` against a version of its own.
    """
    return re.sub(rb"""\bkubeVersion(?=["']? *:)""", b"ignoredKubeVersion", description)


async def _values(helm: Helm, history: History) -> list[str]:
    """Return the flags that give the release's values, with those that an upgrade will reuse."""
    given = [str(flag) for flag in helm.flags if _VALUE_FLAGS.fullmatch(flag.name)]
    reuses = not given or helm.flag("--reuse-values", "--reset-then-reuse-values")
    if not (reuses and is_installed(history)) or helm.flag("--reset-values"):
        return given
    current = max((n for n in history if history[n] == "deployed"), default=max(history))
    # With --reuse-values, the old chart's defaults overrule the new one's.
    flags = [
        "--output=json",
        f"--revision={current}",
        *["--all"] * bool(helm.flag("--reuse-values")),
    ]
    earlier = await helm.read("get values", helm.release, *flags)
    return [f"--values={helm.inputs.add(earlier.encode())}", *given]


def _files_of(chart: Path) -> Iterator[File]:
    """Yield the files that are needed, by their path in the chart."""
    if chart.is_dir():
        yield from _of_folder(chart, PurePosixPath())
    else:
        yield from _of_archive(chart.read_bytes(), PurePosixPath())


def _of_folder(chart: Path, place: PurePosixPath) -> Iterator[File]:
    for child in (chart / place).iterdir():
        path = place / child.name
        if child.is_dir():
            if _is_needed(path / "Chart.yaml") or _is_needed(path / "any/Chart.yaml"):
                yield from _of_folder(chart, path)
        elif _is_needed(path):
            yield from _unpacked(path, child.read_bytes())


def _of_archive(archive: bytes, place: PurePosixPath) -> Iterator[File]:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            # The first folder has the chart's name.
            path = PurePosixPath(*PurePosixPath(member.name).parts[1:])
            is_file = member.isfile() and path.parts and ".." not in path.parts
            if is_file and _is_needed(path) and (file := tar.extractfile(member)):
                yield from _unpacked(place / path, file.read())


def _unpacked(path: PurePosixPath, content: bytes) -> Iterator[File]:
    if path.parent.name == "charts" and path.suffix == ".tgz":
        yield from _of_archive(content, path.with_suffix(""))
    else:
        yield path, content


def _is_needed(path: PurePosixPath) -> bool:
    match path.parts:
        case ("charts", name):
            return name.endswith(".tgz")
        case ("charts", _, *inner):
            return _is_needed(PurePosixPath(*inner))
        case (name,):
            return name in _DESCRIPTIONS
    return path.parts[0] == "crds"
