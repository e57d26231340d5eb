"""Writing memory out: completely as JSON Lines, or as a handbook of what is live."""

from itertools import groupby
from typing import IO

from jth.db.connection import Connection, scalar
from jth.imports.export_file import Writer
from jth.search.selection import Window
from jth.text import as_markdown

_SELECTED = "(%(all)s OR scope_id = ANY(%(scopes)s::int[]) AND number <> ALL(%(outsiders)s::bigint[]))"
_ENTRIES = f"(SELECT id FROM jt_memo.entries WHERE {_SELECTED})"
_OF_ENTRY = f"%(all)s OR entry_id IN {_ENTRIES}"
_BETWEEN = f"%(all)s OR entry_id IN {_ENTRIES} AND {{}} IN {_ENTRIES}"
_PROJECTS = "(SELECT unnest(project_ids) FROM jt_memo.scopes WHERE id = ANY(%(scopes)s::int[]))"
# The tables of an export, each with the rows that a selection takes. Indexes, jobs and sessions are not memory.
TABLES = {
    "jt_memo.projects": f"%(all)s OR id IN {_PROJECTS}",
    "jt_memo.project_origins": f"%(all)s OR project_id IN {_PROJECTS}",
    "jt_memo.scopes": "%(all)s OR id = ANY(%(scopes)s::int[])",
    "jt_memo.submissions": f"""%(all)s OR id IN (
        SELECT submission_id FROM jt_memo.submission_items WHERE {_OF_ENTRY}
        UNION SELECT submission_id FROM jt_memo.memory_uses WHERE {_OF_ENTRY})""",
    "jt_memo.entries": _SELECTED,
    "jt_memo.submission_items": _OF_ENTRY,
    "jt_memo.messages": f"%(all)s OR id IN (SELECT message_id FROM jt_memo.quotes WHERE {_OF_ENTRY})",
    "jt_memo.declaration_sources": _OF_ENTRY,
    "jt_memo.erased_spans": "true",
    "jt_memo.entry_relations": _BETWEEN.format("target_id"),
    "jt_memo.held_changes": _BETWEEN.format("target_id"),
    "jt_memo.dismissals": _BETWEEN.format("other_id"),
    "jt_memo.entry_actions": _OF_ENTRY,
    "jt_memo.verifications": _OF_ENTRY,
    "jt_memo.memory_uses": _OF_ENTRY,
    "jt_memo.publications": _OF_ENTRY,
    "jt_memo.embedding_spaces": "true",
    "jt_memo.embeddings": _OF_ENTRY,
    "jt_flow.checkpoints": f"%(all)s OR project_id IN {_PROJECTS}",
}
# Of teammates' submissions and messages, a member has only what belongs to the shared entries.
_AS_A_MEMBER_SEES = {
    "jt_memo.submissions": """(
        SELECT shared.*, own.project_id, coalesce(own.settings_key, '') AS settings_key, own.diagnostic, own.block
        FROM jt_memo.shared_submissions shared LEFT JOIN jt_memo.submissions own USING (id))""",
    "jt_memo.messages": """(
        SELECT DISTINCT ON (message_id) message_id AS id, session_id, host_message_id, role, text, occurred_at, owner
        FROM jt_memo.quotes)""",
    "jt_memo.declaration_sources": """(
        SELECT id, entry_id, submission_id, message_id, purpose, quote, quote_start, span, recorded_at
        FROM jt_memo.quotes)""",
}
# A quarter of the size of the vector's text form, and exact.
_VECTOR_ROW = """json_build_object(
    'space_id', space_id, 'entry_id', entry_id, 'vector', translate(encode(halfvec_send(vector), 'base64'),
        E'\\n', ''))"""
_LIVE = f"""
    SELECT scope, project_ids || business_ids AS owners, kind, id::text, content, claim_status, state,
        coalesce(source_occurred_at, received_at)::date AS day
    FROM jt_memo.entry_states WHERE {_SELECTED} AND state IN ('active', 'pending', 'conflicted')
        AND claim_status NOT IN ('candidate', 'rejected') AND NOT archived AND scope <> 'unspecified'
    ORDER BY scope DESC, owners, kind DESC, number
"""
_SCOPE_TITLES = {"user": "Preferences", "project": "Project", "business": "Business", "current_task": "Session notes"}
_KIND_TITLES = {"rule": "Rules", "fact": "Facts", "deadend": "Dead ends"}


def as_jsonl(connection: Connection, window: Window, file: IO[bytes], *, everything: bool) -> dict[str, int]:
    connection.execute("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
    connection.execute("SET LOCAL plan_cache_mode = auto")
    writer = Writer(file, exported_at=window.moment, role=scalar(connection, "SELECT current_user::text"))
    for table, condition in TABLES.items():
        row = _VECTOR_ROW if table.endswith(".embeddings") else "row_to_json(t)"
        source = _AS_A_MEMBER_SEES.get(table, table) if connection.is_member else table
        with connection.cursor("exported") as rows:
            rows.itersize = 500
            for (data,) in rows.execute(
                f"SELECT {row}::text FROM {source} t WHERE {condition}", window.parameters(all=everything)
            ):
                writer.add(table.partition(".")[2], data.encode())
    writer.finish()
    return writer.counts


def as_handbook(connection: Connection, window: Window, file: IO[bytes], *, everything: bool) -> dict[str, int]:
    connection.execute("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")
    file.write(f"# Memory\n\nWhat was live on {window.moment.astimezone().date()}.\n".encode())
    count = 0
    with connection.cursor("live") as rows:
        for (scope, owners), in_scope in groupby(
            rows.execute(_LIVE, window.parameters(all=everything)), lambda row: row[:2]
        ):
            file.write(f"\n## {_SCOPE_TITLES[scope]} {as_markdown(', '.join(owners))}".rstrip().encode() + b"\n")
            for kind, entries in groupby(in_scope, lambda row: row.kind):
                file.write(f"\n### {_KIND_TITLES[kind]}\n\n".encode())
                for entry in entries:
                    marks = f"{entry.day}, {entry.claim_status}{', in conflict' * (entry.state == 'conflicted')}"
                    file.write(f"- {as_markdown(entry.content)} (`{entry.id[:8]}`, {marks})\n".encode())
                    count += 1
    return {"entries": count}
