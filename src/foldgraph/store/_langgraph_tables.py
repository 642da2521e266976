"""Noticing the tables of LangGraph's stores, so that their items never just seem to be gone."""

from foldgraph._sql import Database

_IMPORTED = "store imported from langgraph"


def hold_items(database: Database) -> bool:
    """Whether LangGraph has stored items in this database."""
    if not (database.has_table("store_migrations") and database.has_table("store")):
        return False
    with database.snapshot() as session:
        return bool(session.execute("SELECT 1 FROM store LIMIT 1"))


def mark_imported(database: Database) -> None:
    """Record that the items have been copied."""
    database.migrate(_IMPORTED, [()])


def refuse_unless_imported(database: Database) -> None:
    """Raise if there are items of LangGraph's that a store on `database` would not show."""
    if hold_items(database) and not database.stored_format(_IMPORTED):
        raise RuntimeError(
            "This database holds the items of a LangGraph store, which foldgraph keeps in a table "
            "of its own. Copy them with `foldgraph import PATH_OR_URL`, or with "
            "foldgraph.store.importing.import_langgraph_store(path_or_url, index=...). "
            "LangGraph's tables stay as they are."
        )
