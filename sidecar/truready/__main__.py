"""The program's entry."""

import sys

from truready import early_port


def main() -> int:
    if sys.argv[1:2] == ["run"]:
        early_port.listen()
    from truready import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
