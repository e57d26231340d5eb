"""What a member or a viewer can see and do in SQL, without jth in between."""

import re

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from jth.db import viewer
from jth.profile import read_settings_file
from rig.conversation import item
from rig.provider import Provider
from rig.team import everything_seen, settings_for

SHARED = "Dependencies are installed with pnpm."
# Whatever is not for member_b has this word in it.
MARK = "zebra"
ENTRY = "(SELECT id FROM jt_memo.entries)"
OWN = "(SELECT id FROM jt_memo.submissions)"
PAIR = "(SELECT a.id, b.id FROM jt_memo.entries a JOIN jt_memo.entries b ON a.number < b.number) pair (first, second)"
TURN = "SELECT jt_memo.take_turn();"


def action(actor="current_user", at="clock_timestamp()", what="forget", entry=ENTRY):
    return (
        "INSERT INTO jt_memo.entry_actions (entry_id, action, actor, origin, recorded_at)"
        f" VALUES ({entry}, '{what}', {actor}, 'person', {at})"
    )


@pytest.fixture
def filled(team):
    """member_a has stored one shared entry, and something private in every way there is."""
    with Provider(width=16) as provider:
        team.use(provider)
        a, session = team.a.memory(), team.a.conversation()
        session.person(f"The {MARK} is an aside. {SHARED}").declare(a, item(SHARED), used=[MARK])
        for scope in ("user", "current_task"):
            session.state(a, f"The {MARK} of {scope} has 2 stripes.", scope=scope)
        session.declare(a, f"A {MARK} that is no item")
        for projects in (["web"], ["api", "web"]):
            old = a.remember(f"The {MARK} has 4 legs.", project=projects).entries[0].id
            new = a.remember(f"The {MARK} has 5 legs.", corrects=old).entries[0].id
            a.archive(new, reason=f"a {MARK} reason")
        a.read(new, source_session=session.id)
        a.mute(new, session=session.id)
        a.checkpoint({"goal": f"Feed the {MARK}"})
        team.a.sql("INSERT INTO jt_memo.sessions (id, host, folder) VALUES (%s, 'codex', %s)", session.id, MARK)
        a.work()
        a.report()
    return team


def viewer_of(person, team):
    """The URL of a person's viewer account, which the administrator makes."""
    made = viewer.enable(settings_for(person.database_url, person.data_dir), rotate=True)
    if made.sql:
        team.administrator.sql(made.sql)
    return make_conninfo(team.url, user=made.user, password=read_settings_file(made.password_file)["PGPASSWORD"])


def test_every_table_has_row_security_and_every_function_a_fixed_path(world):
    unguarded = world.sql(
        "SELECT relname FROM pg_class WHERE relnamespace::regnamespace::text IN ('jt_memo', 'jt_flow') AND CASE relkind"
        " WHEN 'r' THEN NOT relrowsecurity"
        " WHEN 'v' THEN NOT coalesce(reloptions && '{security_invoker=true,security_barrier=true}', false) END"
        " UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'jt_memo'::regnamespace AND prosecdef"
        " AND (proconfig IS NULL OR proname <> 'is_free_for' AND has_function_privilege('public', oid, 'EXECUTE'))"
    )
    assert unguarded == [("alembic_version",)]


def test_no_table_or_view_shows_a_teammate_or_their_viewer_anything_private(filled):
    hidden = [str(row.id) for row in filled.a.sql("SELECT id FROM jt_memo.entries WHERE content <> %s", SHARED)]
    private = re.compile("|".join([MARK, *hidden, re.escape(str(filled.a.home))]), re.IGNORECASE)

    def revealing(seen):
        return {name for name, rows in seen.items() if any(map(private.search, rows))}

    own = everything_seen(filled.a.database_url)
    assert len(revealing(own)) >= 15
    assert everything_seen(viewer_of(filled.a, filled))["entries"] == own["entries"]
    for url in (filled.b.database_url, viewer_of(filled.b, filled)):
        seen = everything_seen(url)
        assert revealing(seen) == set()
        assert SHARED in seen["entry_states"][0]
        # The indexes hold numbers, which the words above would not catch.
        for table in ("scopes", "entries", "embeddings", "frames", "scope_totals", "vector_totals", "members"):
            assert len(seen[table]) == 1 < len(everything_seen(filled.administrator.database_url)[table])
        for table in ("hidden_spans", "sessions", "submissions", "messages", "counters", "counted_batches"):
            assert seen[table] == [] != own[table], table


def test_the_administrators_viewer_sees_every_project_and_nobodys_private_memory(filled):
    seen = everything_seen(viewer_of(filled.administrator, filled))
    assert (len(seen["entries"]), seen["messages"], seen["checkpoints"]) == (5, [], [])
    assert not [row for rows in seen.values() for row in rows if "stripes" in row or "aside" in row]


def test_a_function_of_a_members_own_is_not_shown_hidden_rows(filled):
    with psycopg.connect(filled.b.database_url) as connection:
        shown = []
        connection.add_notice_handler(lambda notice: shown.append(notice.message_primary))
        connection.execute(
            "CREATE FUNCTION pg_temp.shows(text) RETURNS boolean LANGUAGE plpgsql COST 0.0001"
            " AS 'BEGIN RAISE NOTICE USING MESSAGE = $1; RETURN true; END'"
        )
        for relation, column in (("entry_states", "content"), ("quotes", "quote"), ("quotes", "text")):
            connection.execute(f"SELECT FROM jt_memo.{relation} WHERE pg_temp.shows({column})")
    assert set(shown) == {SHARED}


def test_a_member_cannot_rewrite_history_or_act_under_another_name(filled):
    other = f"'{filled.a.role}'"
    session = filled.a.value("SELECT id FROM jt_memo.sessions")
    theirs = "(SELECT submission_id FROM jt_memo.entries ORDER BY number LIMIT 1)"
    private = filled.a.value("SELECT quote_literal(id) FROM jt_memo.entries WHERE scope = 'user'")
    submission = (
        "INSERT INTO jt_memo.submissions (id, kind, origin, session_id, settings_key, received_at)"
        " VALUES (gen_random_uuid(), 'remember', 'person', 'mine', '', now());"
    )
    columns = "content, content_hash, kind, scope, project_ids, business_ids, scope_id, basis, initial_status, origin"

    def entry(owner="current_user", at="clock_timestamp()", more="valid_from", value="NULL"):
        return (
            f"{TURN} {submission} INSERT INTO jt_memo.entries"
            f" (id, {columns}, awaits_vector, submission_id, owner, received_at, {more})"
            f" SELECT gen_random_uuid(), {columns}, false, (SELECT id FROM jt_memo.submissions), {owner}, {at}, {value}"
            " FROM jt_memo.entries"
        )

    def use(session="mine", at="clock_timestamp()"):
        return f"{TURN} {submission} INSERT INTO jt_memo.memory_uses VALUES ({ENTRY}, {OWN}, '{session}', 1, {at})"

    def dismissal(at):
        return f"{entry()}; INSERT INTO jt_memo.dismissals SELECT first, second, current_user, {at} FROM {PAIR}"

    def relation(submission_id):
        return (
            f"{entry()}; INSERT INTO jt_memo.entry_relations"
            " (entry_id, target_id, kind, submission_id, origin, recorded_at)"
            f" SELECT first, second, 'conflict', {submission_id}, 'person', clock_timestamp() FROM {PAIR}"
        )

    def held_change(pair):
        return (
            f"{entry()}; INSERT INTO jt_memo.held_changes (entry_id, target_id, kind, recorded_at)"
            f" SELECT {pair}, 'correction', clock_timestamp() FROM {PAIR}"
        )

    history = ("entries", "entry_actions", "entry_relations", "declaration_sources", "messages", "publications")
    refused = [
        *(f"DELETE FROM jt_memo.{table}" for table in (*history, "hidden_spans", "posting_runs", "embeddings", "jobs")),
        "TRUNCATE jt_memo.entry_actions",
        "UPDATE jt_memo.entries SET content = ''",
        "UPDATE jt_memo.entry_actions SET reason = ''",
        "UPDATE jt_memo.jobs SET owner = current_user",
        "UPDATE jt_memo.members SET all_projects = true",
        "UPDATE jt_memo.turns SET taken_at = '2020-01-01'",
        "UPDATE jt_memo.alembic_version SET version_num = '0001'",
        "SELECT setval('jt_memo.entries_number_seq', 1)",
        "INSERT INTO jt_memo.hidden_spans SELECT number, 'history', '-infinity', 'infinity', 1 FROM jt_memo.entries",
        f"{TURN} INSERT INTO jt_memo.posting_runs SELECT scope_id, 'planted', 0, '' FROM jt_memo.entries",
        *(
            f"{TURN} SELECT jt_memo.{function}(scope_id, json_build_object("
            "'planted', encode(jt_memo.packed_posting(number, 1, 1), 'base64'))) FROM jt_memo.entries"
            for function in ("post", "post_in_turn")
        ),
        "INSERT INTO jt_memo.projects (id, business_ids) VALUES ('web2', '{bank}')",
        f"INSERT INTO jt_memo.viewers VALUES (current_user, {other})",
        "INSERT INTO jt_memo.scopes (scope, project_ids, business_ids, subject, owner)"
        f" VALUES ('user', '{{}}', '{{}}', 'planted', {other})",
        f"INSERT INTO jt_memo.mutes VALUES ('{session}', {ENTRY}, {other})",
        use(at="'2020-01-01'"),
        use(session=session),
        dismissal("'2020-01-01'"),
        relation(theirs),
        held_change("first, second"),
        f"SET ROLE {other}",
        action(),  # without a turn, it could commit long after its stamp
        TURN + action(at="now() - interval '1 microsecond'"),
        TURN + action(at="now() + interval '1 day'"),
        TURN + action(actor=other),
        TURN + action(what="erase"),
        TURN + action(entry=private),
        entry(owner=other),
        entry(at="'2020-01-01'"),
        entry(more="number", value="-1"),
    ]
    with psycopg.connect(filled.b.database_url) as connection:
        for statement in refused:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)
            connection.rollback()
        for statement in (
            "entries SET checks = '[1]'",
            "projects SET business_ids = '{bank}'",
            "scope_totals SET entries = 0",
            "jobs SET status = 'queued'",
        ):
            assert connection.execute(f"UPDATE jt_memo.{statement}").rowcount == 0
        honest = TURN + action(), entry(), use(), dismissal("now()"), relation(OWN), held_change("second, first")
        for statement in honest:
            connection.execute(statement)
            connection.rollback()

    with psycopg.connect(viewer_of(filled.b, filled), autocommit=True) as connection:
        connection.execute("SET default_transaction_read_only = off")
        for statement in (TURN, "SELECT jt_memo.refresh_visibility('{}')", "DELETE FROM jt_memo.sessions"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)
