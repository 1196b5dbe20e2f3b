"""`tinsmith backup` and `tinsmith copy-to-postgres`."""

from pathlib import Path
from typing import Annotated

import typer

from tinsmith.cli.output import Json, counted, say, show_json

app = typer.Typer()


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new folder, which becomes a home of its own.")],
    as_json: Json = False,
) -> None:
    """Back the home up, also while it is served."""
    from tinsmith.config import Config
    from tinsmith.service.maintenance import back_up

    rows = back_up(Config.load(), folder)
    _report(rows, as_json, f"to {folder}. To restore it: tinsmith serve --home {folder}")


@app.command()
def copy_to_postgres(
    url: Annotated[str, typer.Argument(envvar="TINSMITH_DATABASE_URL", help="An empty Postgres database.")],
    as_json: Json = False,
) -> None:
    """Copy the home's SQLite database into Postgres."""
    from tinsmith.config import Config
    from tinsmith.service import maintenance

    rows = maintenance.copy_to_postgres(Config.load(), url)
    _report(rows, as_json, "to Postgres. From now on, serve this home with TINSMITH_DATABASE_URL set.")


def _report(rows: dict[str, int], as_json: bool, where: str) -> None:
    if as_json:
        show_json({"rows": rows})
    else:
        say(f"Copied {counted(rows['runs'], 'run')} and {counted(rows['releases'], 'release')} {where}")
