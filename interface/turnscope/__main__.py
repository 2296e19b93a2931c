"""`python -m turnscope`, and the `turnscope` command of turnscope-agent, which has no commands."""

import sys

import turnscope


def main() -> None:
    if turnscope._IS_COMPLETE:
        from turnscope.cli import main as run

        run(prog_name="turnscope")
    elif sys.argv[1:] == ["--version"]:
        print(f"turnscope-agent, version {turnscope.__version__}")
    else:
        sys.exit(f"Error: {turnscope._needs_full_install('The `turnscope` command')}")


if __name__ == "__main__":
    main()
