"""The `jth` command. Hooks are dispatched before anything else is imported."""

import sys


def main() -> None:
    if sys.platform == "win32":
        sys.exit("jth runs on Linux and macOS. On Windows, install it inside WSL.")
    arguments = sys.argv[1:]
    env_file = None
    if len(arguments) > 2 and arguments[0] == "--env-file":
        env_file, arguments = arguments[1], arguments[2:]
    if arguments[:1] == ["hook"] and "--help" not in arguments:
        from jth.resident.hook import run

        run(arguments[1] if len(arguments) > 1 else "", env_file)
    else:
        from jth.cli import main as command_line

        command_line()


if __name__ == "__main__":
    main()
