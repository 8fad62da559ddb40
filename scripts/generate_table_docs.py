"""Generate `docs/tables.md` from the table schemas: `python scripts/generate_table_docs.py`."""

from pathlib import Path

from ncf_pipeline.store.schema import TABLES, TableSchema, TableScope

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "tables.md"
INTRODUCTION = """# Tables

`scripts/generate_table_docs.py` generates this page from the warehouse's table and column comments. Schema `main`
holds the rows that are eligible today. Schema `snapshots` has the same tables, except `model_versions`,
`champion_history` and `revisions`, as views over every retained version. Ids are text.
"""
NOTES_BY_SCOPE = {
    TableScope.REGISTRY: "",
    TableScope.ALL_VERSIONS: "`main` covers every version.",
    TableScope.CHAMPION: "`main` holds the champion's rows.",
    TableScope.RECOMMENDATIONS: "`main` holds the champion's rows, under the current eligibility rules.",
}


def render_table_section(schema: TableSchema) -> str:
    description = f"{schema.description}. {NOTES_BY_SCOPE[schema.scope]}".rstrip()
    lines = [f"## {schema.name}", "", description, "", "| column | type | meaning |", "| --- | --- | --- |"]
    for column in schema.columns:
        lines.append(f"| `{column.name}` | {column.data_type} | {column.description} |")
    return "\n".join(lines) + "\n"


def render_table_reference() -> str:
    sections = [render_table_section(schema) for schema in TABLES.values()]
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_table_reference(), encoding="utf-8")
