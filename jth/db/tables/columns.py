"""The vocabulary that the tables are defined in."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Integer, Text

metadata = sa.MetaData(
    schema="jt_memo",
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_idx",
        "ck": "%(table_name)s_%(constraint_name)s_check",
    },
)

Time = sa.DateTime(timezone=True)
Column = sa.Column[Any]


def table(name: str, comment: str, *items: Any, **options: Any) -> sa.Table:
    return sa.Table(name, metadata, *items, comment=comment, **options)


def column(name: str, type_: Any, comment: str, *items: Any, null: bool = False, **options: Any) -> Column:
    return sa.Column(name, type_, *items, comment=comment, nullable=null, **options)


def key(type_: Any, comment: str) -> Column:
    counter = [sa.Identity()] if type_ in (Integer, BigInteger) else []
    return column("id", type_, comment, *counter, primary_key=True)


def link(name: str, target: str, comment: str, **options: Any) -> Column:
    return column(name, None, comment, sa.ForeignKey(f"jt_memo.{target}.id"), **options)


def choice(name: str, values: str, comment: str) -> Column:
    names = values.split()
    return column(
        name,
        sa.Enum(*names, name=name, native_enum=False, create_constraint=True, length=24),
        f"{comment} One of: {', '.join(names)}.",
    )


def role(name: str, comment: str, **options: Any) -> Column:
    return column(name, Text, comment, server_default=sa.text("CURRENT_USER"), **options)


def origin() -> Column:
    return choice("origin", "person agent", "Who was at work.")


SCOPES = "project business user current_task unspecified"
