"""Options and checks for the commands that read tables."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

# The keys are the keyword arguments of `read_table`.
_READING_OPTIONS = {
    "header": click.option(
        "--header/--no-header", default=None, help="Whether the tables start with column names."
    ),
    "decimal": click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    "encoding": click.option(
        "--encoding", metavar="NAME", help="The text encoding, such as cp1252. Default: UTF-8."
    ),
    "separator": click.option(
        "--separator",
        metavar="CHARACTER",
        callback=lambda _context, _option, value: "\t" if value in ("tab", r"\t") else value,
        help="The character between cells, or 'tab'.",
    ),
    "missing": click.option(
        "--missing",
        metavar="TEXT",
        multiple=True,
        callback=lambda _context, _option, values: list(values) or None,
        help="A marker of missing values, in place of NA, NULL and the like. Repeatable.",
    ),
    "ignore_case": click.option(
        "--ignore-case/--match-case",
        default=None,
        help="Whether values that differ only in case are one value.",
    ),
    "keep": click.option(
        "--keep",
        metavar="COLUMN",
        multiple=True,
        callback=lambda _context, _option, values: list(values) or None,
        help="A column that is a feature, although it looks like an id. Repeatable.",
    ),
}


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that resolve the ambiguities of a table file to `command`."""
    for add_option in reversed(_READING_OPTIONS.values()):
        command = add_option(command)
    return command


def get_reading_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Selects the keyword arguments for `read_table` from the options of a command."""
    return {name: options[name] for name in _READING_OPTIONS}


def print_notes(notes: Iterable[str]) -> None:
    """Prints each distinct note to standard error, with control characters replaced."""
    for note in dict.fromkeys(notes):
        click.echo("".join(char if char.isprintable() else "?" for char in note), err=True)


def check_output_is_not_input(output_path: Path | None, *input_paths: Path | str | None) -> None:
    """Raises a usage error if `output_path` is one of the input files."""
    if output_path is None or not output_path.exists():
        return
    if any(path and Path(path).exists() and output_path.samefile(path) for path in input_paths):
        raise click.UsageError(f"{output_path} is an input. Choose another file for --out.")


def check_output_is_writable(output_path: Path | None) -> None:
    """Raises ValueError if `output_path` cannot be written. Call it before running a circuit."""
    if output_path is None or (output_path.exists() and not output_path.is_file()):
        return
    directory = next(parent for parent in output_path.resolve().parents if parent.exists())
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise ValueError(f"Cannot write {output_path}: {directory} is not a writable directory.")


def format_flag(parameter_name: str) -> str:
    """Returns the command-line flag of a parameter: "--right-label" for "right_label"."""
    return f"--{parameter_name.replace('_', '-')}"
