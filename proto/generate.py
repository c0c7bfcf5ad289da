"""Write the Python stubs of the phase-detail service below the folder given as the argument."""

import sys
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

PACKAGE = "truready_controller/v1"


def main(out: str) -> int:
    plugins = Path(sys.executable).parent
    return protoc.main(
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


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
