"""Members, and the row security that keeps each to their own projects and conversations."""

from pathlib import Path

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for part in ("tables", "functions", "policies", "earlier_roles"):
        script = Path(__file__).with_name(f"0003_{part}.sql").read_text(encoding="utf-8")
        op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})
