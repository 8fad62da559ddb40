"""Run `ncf` with this process's arguments, and send it SIGKILL while an export is writing its second table."""

import os
import signal
from itertools import count

from ncf_pipeline.cli.main import main
from ncf_pipeline.store.table_sources import TableSources

read_live_rows = TableSources.read_live_rows
table_indices = count()


def read_rows_and_kill(sources, table):
    yield from read_live_rows(sources, table)
    if next(table_indices) == 1:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    TableSources.read_live_rows = read_rows_and_kill
    main()
