"""The entry point. It imports next to nothing, so that even an early Ctrl-C is quiet."""

import sys


def main() -> None:
    try:
        from speechbuild.cli import app

        app(prog_name="speechbuild")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
