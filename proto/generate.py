"""Write the phase-detail service's Python and Go stubs below the folder given as the argument."""

import re
import subprocess
import sys
import tomllib
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

PACKAGE = "truready_controller/v1"
GO_MODULE = "truready.dev/truready"
#: The module that pins the Go tools, so that the package's users do not inherit them.
GO_TOOLS = Path(__file__).parents[1] / "tests/operator"
LIBRARY = Path(__file__).parents[1] / "controller/pyproject.toml"


def main(out: str) -> int:
    return python_stubs(out) or go_stubs(Path(out, "go"))


def go_stubs(out: Path) -> int:
    out.mkdir(exist_ok=True)
    proto = "truready/v1/phases.proto"
    flags = [f"-I{Path(__file__).parent}", f"-I{files('grpc_tools') / '_proto'}"]
    for name in ("go", "go-grpc"):
        find = ["go", "tool", "-n", f"protoc-gen-{name}"]
        plugin = subprocess.check_output(find, cwd=GO_TOOLS, text=True).strip()
        flags += [
            f"--plugin=protoc-gen-{name}={plugin}",
            f"--{name}_out=module={GO_MODULE},M{proto}={GO_MODULE}/phases/phasesv1:{out}",
        ]
    status = protoc.main(["protoc", *flags, proto])
    if status == 0:  # StaticMethod is only a hint for metrics, and came with gRPC 1.62
        stub = out / "phases/phasesv1/phases_grpc.pb.go"
        replace(stub, r"SupportPackageIsVersion9", "SupportPackageIsVersion7")
        replace(stub, r"append\(\[\]grpc.CallOption\{grpc.StaticMethod\(\)\}, opts...\)", "opts")
        replace(stub, r"v1\.64\.0 or later", "v1.32.0 or later")
    return status


def python_stubs(out: str) -> int:
    plugins = Path(sys.executable).parent
    status = protoc.main(
        [
            "protoc",
            # protoc derives Python imports from the file's path, so map it into the package.
            f"-I{PACKAGE}={Path(__file__).parent / 'truready/v1'}",
            f"-I{files('grpc_tools') / '_proto'}",
            *(f"--plugin={plugins / f'protoc-gen-{name}'}" for name in ("mypy", "mypy_grpc")),
            *(f"--{name}_out={out}" for name in ("python", "grpc_python")),
            *(f"--{name}_out=quiet:{out}" for name in ("mypy", "mypy_grpc")),
            f"{PACKAGE}/phases.proto",
        ]
    )
    if status == 0:
        lower_floors(Path(out, PACKAGE))
    return status


def lower_floors(stubs: Path) -> None:
    """Let the stubs load on the library's oldest dependencies, on which the tests run them.

    protoc makes them refuse any runtime older than itself, though they use nothing so new.
    """
    needs = tomllib.loads(LIBRARY.read_text())["project"]["dependencies"]
    floor = dict(need.split(">=") for need in needs)["grpcio"]
    replace(stubs / "phases_pb2_grpc.py", r"(?<=^GRPC_GENERATED_VERSION = ).*", repr(floor))
    # protobuf 4 lacks the module that makes the check.
    replace(stubs / "phases_pb2.py", r"^from google.protobuf import runtime_version .*\n", "")
    replace(stubs / "phases_pb2.py", r"^_runtime_version\.Validate[^)]*\)\n", "")


def replace(file: Path, pattern: str, new: str) -> None:
    text, count = re.subn(pattern, new, file.read_text(), flags=re.MULTILINE)
    if count != 1:
        sys.exit(f"{file.name} has {count} matches for {pattern}: has protoc's output changed?")
    file.write_text(text)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
