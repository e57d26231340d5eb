"""Who is calling, and so which entries they mean and may reach."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from jth.db.connection import Connection, scalar
from jth.errors import InputError
from jth.memo import ids, sessions
from jth.memo.drafts import PERSON, Actor, Place, Scope
from jth.memo.sessions import Session
from jth.search.selection import Selection, Visibility, resolve

Names = str | Sequence[str] | None


class Selectors(TypedDict, total=False):
    """Several together are a union. With none, the connected project's default selection applies."""

    project: Names
    business: Names
    user: bool
    session: Names
    submission: Names


class Caller(NamedTuple):
    """The connected project around a call, and the sessions that its environment names."""

    project: str | None = None
    businesses: Sequence[str] = ()
    sessions: Sequence[str] = ()
    place: Place | None = None
    # Set for a call that is an agent's whether or not a hook has seen its session.
    host: str | None = None


class Access:
    """A caller from the shell of a session that the hooks have seen is that session's agent."""

    def __init__(self, connection: Connection, caller: Caller) -> None:
        self._connection = connection
        self.session = sessions.find(connection, caller.sessions) if caller.sessions else None
        if caller.host and caller.project and not self.session:
            self.session = Session(caller.sessions[0], caller.host, caller.project, tuple(caller.businesses), None)
        self.actor = Actor("agent", self.session.id) if self.session else PERSON
        self.project = self.session.project if self.session else caller.project
        # An agent that has wandered into another project's folder is not working in its own checkout.
        self.place = Place(*caller.place) if caller.place and self.project == caller.project else None
        if self.session:
            self.session = self.session._replace(place=self.place)
        self._businesses = tuple(self.session.businesses if self.session else caller.businesses)
        self._sessions = (self.session.id,) if self.session else tuple(caller.sessions[:1])

    def default(self) -> Selection:
        if self.project is None:
            raise InputError(
                "This folder is not a connected project. Run `jth init` here, or choose with --project ID, "
                "--business ID, --user, --session ID or --submission ID."
            )
        return Selection((self.project,), self._businesses, True, self._sessions)

    def workplace(self) -> tuple[str, Place]:
        if not (self.project and self.place):
            raise InputError("This needs the folder of a connected project. Run it in one, or run `jth init` here.")
        return self.project, self.place

    def named(self, selectors: Selectors) -> Selection | None:
        """What the selectors ask for, or None if they ask for nothing."""
        if unknown := selectors.keys() - Selectors.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        selection = Selection(
            _names(selectors.get("project"), "project"),
            _names(selectors.get("business"), "business"),
            bool(selectors.get("user")),
            _names(selectors.get("session"), "session"),
            tuple(self.submission(each) for each in _names(selectors.get("submission"), "submission")),
        )
        if self.session:
            allowed = self.default()
            for kind in ("projects", "businesses", "sessions"):
                if outside := set(getattr(selection, kind)) - set(getattr(allowed, kind)):
                    raise InputError(f"An agent reaches only its own project's memory, which {min(outside)!r} is not.")
        return None if selection == Selection() else selection

    def selection(self, selectors: Selectors) -> Selection:
        return self.named(selectors) or self.default()

    def scope(self, selectors: Selectors, like: str | None = None) -> Scope:
        """The one scope that a new statement goes to: the named one, that of the entry `like`, or the project."""
        selection = self.named(selectors)
        if selection is None and like:
            [row] = self._connection.execute(
                "SELECT s.* FROM jt_memo.entries e JOIN jt_memo.scopes s ON s.id = e.scope_id WHERE e.id = %s::uuid",
                [self.entry(like)],
            )
            return Scope(row.scope, tuple(row.project_ids), tuple(row.business_ids), row.subject)
        selection = selection or Selection(self.default().projects)
        scopes = [Scope("current_task", subject=session) for session in selection.sessions]
        scopes += [Scope("project", selection.projects)] * bool(selection.projects)
        scopes += [Scope("business", business_ids=selection.businesses)] * bool(selection.businesses)
        scopes += [Scope("user")] * selection.user
        if len(scopes) != 1 or selection.submissions:
            raise InputError("A statement has one scope: choose --project, --business, --user or one --session.")
        return scopes[0]

    def entry(self, prefix: str) -> str:
        entry_id = ids.resolve(self._connection, prefix)
        if self.session:
            scopes = resolve(self._connection, self.default(), Visibility()).scopes
            query = (
                "SELECT scope_id = ANY(%s::int[]) OR source_session_id = %s FROM jt_memo.entries WHERE id = %s::uuid"
            )
            if not scalar(self._connection, query, [scopes, self.session.id, entry_id]):
                raise ids.missing(prefix)
        return entry_id

    def submission(self, prefix: str) -> str:
        submission_id = ids.resolve(self._connection, prefix, "submissions")
        query = "SELECT session_id FROM jt_memo.submissions WHERE id = %s::uuid"
        if self.session and scalar(self._connection, query, [submission_id]) != self.session.id:
            raise ids.missing(prefix, "submissions")
        return submission_id

    def source_session(self, named: str | None) -> str | None:
        """The session that a call is made for. An agent can name only its own."""
        return self.selection({"session": named}).sessions[0] if named else self.actor.session_id

    def require_person(self, command: str) -> None:
        if self.session:
            raise InputError(
                f"Only the person can run `{command}`, from a terminal of their own, not an agent's shell."
            )


def _names(names: Names, what: str) -> tuple[str, ...]:
    return tuple(sorted({ids.checked_name(name, what) for name in ids.listed(names)}))
