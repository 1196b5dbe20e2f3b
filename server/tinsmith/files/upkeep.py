"""Clearing up what crashes and erased runs leave behind."""

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path

import sqlalchemy as sa

from tinsmith.files.disk import remove_litter
from tinsmith.files.folder import Folder
from tinsmith.files.journal import Journal
from tinsmith.files.layer import JOURNAL, OWN
from tinsmith.store.database import Database
from tinsmith.store.tables.files import file_reads
from tinsmith.store.tables.runs import runs

UPKEEP_SECONDS = 3600


async def clear_up(database: Database, drafts: Mapping[Path, Path], layers: Path) -> None:
    """Mend cut-off appends, remove unfinished files, and forget the reads of erased runs.

    `drafts` has each draft's folder by its journal. Other processes may be using any of them.
    """

    def clear_disk() -> None:
        in_layers = {place / JOURNAL: place / OWN for place in layers.glob("*/")}
        for journal, root in {**drafts, **in_layers}.items():
            if journal.exists():
                Journal(journal, folder := Folder(root), folder).mend()
        for root in (*drafts.values(), layers):
            remove_litter(root)

    await asyncio.to_thread(clear_disk)
    erased = (
        file_reads.c.time < time.time() - UPKEEP_SECONDS,
        ~sa.exists().where(runs.c.id == file_reads.c.run),
    )
    await database.execute(file_reads.delete().where(*erased), repeatable=True)
