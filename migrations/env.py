"""Runs migrations on the connection, and in the transaction, that `jth.db.migrate` hands over."""

from alembic import context

from jth.db.tables import metadata

connection = context.config.attributes["connection"]
connection.exec_driver_sql("CREATE SCHEMA IF NOT EXISTS jt_memo")
context.configure(connection=connection, target_metadata=metadata, version_table_schema="jt_memo")
context.run_migrations()
