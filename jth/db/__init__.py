"""PostgreSQL: tables, connections, migrations and the embedded server."""
