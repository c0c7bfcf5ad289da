"""The program's entry."""

import sys

from truready import early_port


def main() -> int:
    if sys.argv[1:2] == ["run"]:
        early_port.listen()
    return _run(sys.argv[1:])


def helm_main() -> int:
    """Run `truready helm` as a program of its own.

    helmfile takes one path for Helm, with no arguments.
    """
    return _run(["helm", *sys.argv[1:]])


def _run(arguments: list[str]) -> int:
    try:
        from truready import cli
    except KeyboardInterrupt:  # the imports take a good part of a second
        return 130
    return cli.main(arguments)


if __name__ == "__main__":
    sys.exit(main())
