from django.db import migrations

STATEMENTS = {
    "sqlite": ["CREATE VIRTUAL TABLE runs_search USING fts5(terms, tokenize='ascii', detail=none, columnsize=0)"],
    "postgresql": [
        "CREATE TABLE runs_search (rowid bigint PRIMARY KEY, terms tsvector NOT NULL)",
        "CREATE INDEX runs_search_terms ON runs_search USING gin (terms) WITH (gin_pending_list_limit = 512)",
    ],
}


def create(apps, schema_editor):  # type: ignore[no-untyped-def]
    for statement in STATEMENTS[schema_editor.connection.vendor]:
        schema_editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial")]
    operations = [migrations.RunPython(create, lambda apps, schema_editor: schema_editor.execute("DROP TABLE runs_search"))]
