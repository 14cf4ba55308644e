"""`scotopic init`: a commented rig file to start from."""

from pathlib import Path
from typing import Annotated

import typer

from scotopic.config.errors import ScotopicError


def init(
    bench: Annotated[str, typer.Argument(help="lidar, single-pixel, integral, or a plug-in's bench.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default BENCH.toml.")
    ] = None,
    instruments: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="NAME", help="Use this instrument in place of the usual. Repeatable."),
    ] = None,
    simulated: Annotated[bool, typer.Option("--simulated", help="Run the rig on emulators.")] = False,
    list_only: Annotated[bool, typer.Option("--list", help="List the names that --with takes.")] = False,
) -> None:
    """Write a commented rig file for a bench. It never overwrites."""
    from scotopic.config.rig_template import instrument_choices, rig_template

    choices = instrument_choices(bench)
    if list_only:
        for name, choice in choices.items():
            print(f"{name:<22} {choice.splitlines()[0].lstrip('# ')}")
        return
    text = rig_template(bench, instruments or (), simulated=simulated)
    path = output or Path(f"{bench}.toml")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise ScotopicError(f"{path} exists, and init never overwrites; give another name with -o") from None
    except OSError as error:
        raise ScotopicError(f"{path}: cannot be written ({error.strerror}); check its folder") from None
    print(f'Wrote {path}. Edit it, then check it with: scotopic doctor "{path}"')
    if choices and not instruments:
        print(f"For other instruments, give --with and any of: {', '.join(choices)}")
