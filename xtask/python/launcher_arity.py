"""Prints which options of `uvx` or `pipx run` take a value, as the pinned release sees it."""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version

Options = Iterator[tuple[str, bool]]


def uv_options() -> Options:
    """Completions list the hidden options too, which the help leaves out."""
    command = [sys.executable, "-m", "uv", "tool", "uvx", "--generate-shell-completion", "fish"]
    script = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for line in script.splitlines():
        if not line.startswith("complete -c uvx "):
            continue
        # A description ends at a quote that no backslash precedes; candidates span lines.
        words = shlex.split(line.replace("\\'", "").split(' -a "')[0])
        for marker, name in zip(words, words[1:], strict=False):
            if marker in ("-s", "-l"):
                yield name, "-r" in words


def pipx_options() -> Options:
    from pipx.main import get_command_parser

    actions = get_command_parser()._actions
    commands = next(each for each in actions if isinstance(each, argparse._SubParsersAction))
    for action in commands.choices["run"]._actions:
        for flag in action.option_strings:
            yield flag.lstrip("-"), action.nargs != 0


if __name__ == "__main__":
    package = sys.argv[1]
    options = dict({"uv": uv_options, "pipx": pipx_options}[package]())
    table = {
        "version": version(package),
        "switches": [name for name, takes_value in options.items() if not takes_value],
        "values": [name for name, takes_value in options.items() if takes_value],
        "texts": [],
    }
    print(json.dumps(table))
