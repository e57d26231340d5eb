"""Who entries are for, and who may see them."""

import sqlalchemy as sa
from sqlalchemy import ARRAY, Boolean, Integer, Text

from jth.db.tables.columns import SCOPES, Time, choice, column, key, table

table(
    "projects",
    "Projects that `jth init` has connected.",
    key(Text, "The name that commands select by."),
    column("business_ids", ARRAY(Text), "The businesses whose knowledge it shares."),
    column("created_at", Time, "When it was first connected.", server_default=sa.func.now()),
)
table(
    "project_origins",
    "How a checkout is recognised as a project.",
    column("origin", Text, "A remote without credentials, a checkout's token or a folder.", primary_key=True),
    column("project_id", Text, "The project.", sa.ForeignKey("jt_memo.projects.id", onupdate="CASCADE")),
)
table(
    "scopes",
    "Each distinct audience that entries are filed under. Search indexes are laid out by it.",
    key(Integer, "The scope's number."),
    choice("scope", SCOPES, "The kind of audience."),
    column("project_ids", ARRAY(Text), "Sorted. All of them must be asked for."),
    column("business_ids", ARRAY(Text), "Sorted. All of them must be asked for."),
    column("subject", Text, "The session of a current_task scope, the submission of an unspecified one."),
    column("owner", Text, "The database role of a private scope; empty for a shared one."),
    sa.UniqueConstraint("scope", "subject", "owner", "project_ids", "business_ids", name="scopes_identity_key"),
    sa.Index(None, "owner"),
)
table(
    "members",
    "The people who share this database. The owner of its tables needs no row.",
    column("role", Text, "The person's database role.", primary_key=True),
    column("project_ids", ARRAY(Text), "The projects whose memory they share."),
    column("all_projects", Boolean, "Whether they share every project, and may connect new ones."),
    column("added_at", Time, "When they joined.", server_default=sa.func.now()),
)
table(
    "viewers",
    "Read-only accounts. Each sees what one person sees.",
    column("role", Text, "The account's database role.", primary_key=True),
    column(
        "member",
        Text,
        "Whose it is; null for the administrator's.",
        sa.ForeignKey("jt_memo.members.role", ondelete="CASCADE"),
        null=True,
    ),
)
table(
    "turns",
    "The latest turn that a member took at adding to history. It bounds their stamps.",
    column("transaction_id", Text, "The transaction that took it.", primary_key=True),
    column("taken_at", Time, "When it got the writers' lock."),
)
