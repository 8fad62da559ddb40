"""The Markdown tables that the benchmarks print."""


def print_table_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_table_header(*column_names: str) -> None:
    print_table_row(*column_names)
    print_table_row(*["---"] * len(column_names))
