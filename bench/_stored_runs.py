"""Fills a home with runs far faster than making them would."""

import json
import sqlite3


def copy_chat(database: sqlite3.Connection, run: str, total: int) -> None:
    """Each copy has a conversation, an event and a request of its own."""
    database.row_factory = sqlite3.Row
    numbers = range(total - database.execute("SELECT count(*) FROM runs").fetchone()[0])

    def copy(table: str, column: str, value: str, **patterns: str) -> dict[str, str]:
        row = dict(database.execute(f"SELECT * FROM {table} WHERE {column} = ?", [value]).fetchone())
        database.executemany(
            f"INSERT INTO {table} ({', '.join(map(json.dumps, row))}) VALUES ({', '.join('?' * len(row))})",
            ([*(row | {name: text % n for name, text in patterns.items()}).values()] for n in numbers),
        )
        return row

    chat = copy("runs", "id", run, id="run_%019d", conversation="conv_%019d")
    copy("conversations", "id", chat["conversation"], id="conv_%019d")
    copy("audit", "run", run, id="req_%019d", run="run_%019d")
    copy("events", "type", "message", run="run_%019d")
