"""`gqsim list`: lists, prints and copies the built-in configuration files."""

from pathlib import Path
from typing import get_args

import click

_HEADINGS = {
    "experiments": "Studies (gqsim run NAME)",
    "devices": "Devices (device = ...)",
    "noise": "Noise (noise = ...)",
}


@click.command("list")
@click.argument("name", required=False)
@click.option(
    "--copy",
    "destination",
    type=click.Path(path_type=Path),
    help="Copy the file of NAME to this new file, or into this directory.",
)
def command(name: str | None, destination: Path | None) -> None:
    """List the built-in studies, devices and noise models.

    With NAME, print its TOML file, or copy the file for editing.
    """
    from gqsim_cirq._utils.argument_checks import check_choice
    from gqsim_cirq._utils.config import ConfigKind, list_builtin_configs, read_config
    from gqsim_cirq._utils.io import write_text

    paths_by_kind = {kind: list_builtin_configs(kind) for kind in get_args(ConfigKind)}
    paths = {stem: path for configs in paths_by_kind.values() for stem, path in configs.items()}
    if name is None:
        if destination is not None:
            raise click.UsageError("--copy requires NAME: gqsim list quickstart --copy mine.toml")
        name_width = max(map(len, paths))
        for kind, heading in _HEADINGS.items():
            click.echo(heading)
            for stem, path in paths_by_kind[kind].items():
                click.echo(f"  {stem:{name_width}}  {read_config(path).get('description', '')}")
            click.echo()
        click.echo("To edit one: gqsim list NAME --copy mine.toml")
        return
    check_choice("name", name, paths)
    text = paths[name].read_text(encoding="utf-8")
    if destination is None:
        click.echo(text, nl=False)
        return
    if destination.is_dir():
        destination /= paths[name].name
    if destination.exists():
        raise click.ClickException(
            f"{destination} exists already. Choose another path for --copy, or remove the file."
        )
    write_text(destination, text)
    click.echo(f"Copied {name} to {destination}.")
