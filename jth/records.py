"""What the library returns. The command line prints these same fields as JSON."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from msgspec import Struct

Row = TypeVar("Row")


class Results(Struct, Generic[Row], kw_only=True):
    """Can be iterated, indexed and measured like its `results`."""

    results: list[Row]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Row:
        return self.results[index]


class Summary(Struct, kw_only=True):
    """An entry in a list. `content` is cut at 400 characters."""

    id: str
    content: str
    state: str
    claim_status: str
    archived: bool
    pinned: bool
    kind: str
    basis: str
    scope: str
    project_ids: list[str]
    business_ids: list[str]
    held_reason: str | None
    source_occurred_at: datetime | None
    received_at: datetime
    version: int
    conflicts_with: list[str]
    checks: list[dict[str, Any]]
    # Whether one of its checks fails in the caller's checkout right now.
    stale: bool = False
    stale_reason: str | None = None


class Match(Struct):
    terms: list[str]
    keyword_score: float
    similarity: float | None
    score: float


class Hit(Summary, kw_only=True):
    match: Match


class SearchResults(Results[Hit], kw_only=True):
    mode: str
    warnings: list[str]


class Listing(Results[Summary], kw_only=True):
    more: bool


class Source(Struct):
    role: str
    purpose: str
    quote: str
    text: str
    occurred_at: datetime | None
    session_id: str | None
    # For a document: its file and line, and a digest of the statement that stood there.
    location: str | None
    fingerprint: str | None
    # On a shared database, whose conversation it is, if not the reader's.
    teammate: str | None


class Relation(Struct):
    """`entry_id` corrects, supplements or conflicts with `target_id`; `content` is the other entry's."""

    kind: str
    entry_id: str
    target_id: str
    content: str
    recorded_at: datetime


class Action(Struct):
    action: str
    actor: str
    origin: str
    reason: str | None
    evidence: str | None
    recorded_at: datetime


class Verification(Struct):
    outcome: str
    detail: str
    branch: str | None
    commit: str | None
    since: datetime
    checked_at: datetime


class Entry(Summary, kw_only=True):
    """A whole entry. The lists are empty at a level that leaves them out; `cut` names those cut short."""

    origin: str
    source_session_id: str | None
    submission_id: str
    published_at: datetime | None
    valid_from: datetime | None
    valid_until: datetime | None
    erased_at: datetime | None
    sources: list[Source] = []
    relations: list[Relation] = []
    verifications: list[Verification] = []
    actions: list[Action] = []
    cut: list[str] = []


class Stored(Struct):
    """What became of one statement."""

    id: str
    created: bool
    claim_status: str
    reason: str | None


class Remembered(Struct):
    entries: list[Stored]
    submission_ids: list[str]
    warnings: list[str] = []
    suspected: list["Conflict"] = []


class Receipt(Struct):
    """What became of a submission. It never changes, so a replay returns the same."""

    submission_id: str
    received_at: datetime
    entries: list[Stored]
    used: list[str]
    diagnostic: str | None


class Job(Struct):
    id: str
    status: str
    entries: int
    attempts: int
    error: str | None
    failure_history: list[dict[str, Any]]
    index_receipt_id: str | None
    receipt: str | None
    diagnostic: str | None
    created_at: datetime


class Submission(Receipt):
    kind: str
    session_id: str | None
    block: str | None
    job: Job
    results: list[Summary]


class Status(Struct):
    counts: dict[str, int]
    jobs: list[Job]
    spooled: int
    warnings: list[str]
    texts_waiting: int


class Check(Struct):
    """One finding of a doctor. `status` is ok, warning or error."""

    name: str
    status: str
    detail: str
    mend: str | None = None


class Report(Struct):
    ok: bool
    checks: list[Check]

    @classmethod
    def of(cls, checks: list[Check]) -> Self:
        return cls(all(check.status != "error" for check in checks), checks)


class Decision(Struct):
    """The entries that a command decided about, as they stand after it."""

    action: str
    results: list[Summary]
    warnings: list[str] = []


class Conflict(Struct):
    """The earlier entry comes first. `reason` says why a pair is suspected."""

    ids: list[str]
    entries: list[Summary]
    reason: str | None = None


class Conflicts(Struct):
    declared: list[Conflict]
    suspected: list[Conflict]


class Verdict(Struct):
    id: str
    outcome: str
    detail: str
    content: str


class Verdicts(Results[Verdict], kw_only=True):
    """`counts` cover every entry. `more` says that some which have no check are not in `results`."""

    counts: dict[str, int]
    more: bool


class Proposal(Struct):
    """`action` is the method that would carry it out, and `command` the same for a terminal."""

    kind: str
    id: str
    content: str
    reason: str
    action: str
    command: str


class Event(Struct):
    id: str
    content: str


class Day(Struct):
    date: str
    counts: dict[str, int]
    learned: list[Event] = []
    corrected: list[Event] = []
    used: list[Event] = []
    stale: list[Event] = []


class Digest(Struct):
    since: datetime
    days: list[Day]


class Erased(Struct):
    id: str
    erased: bool
    # Other entries whose quote overlapped the erased one, and was blanked with it.
    blanked: list[str]
    backups: list[str]
    warnings: list[str]


class Use(Struct):
    id: str
    content: str
    uses: int
    sessions: int
    last_used_at: datetime


class Stats(Struct):
    entries: int
    scope: dict[str, int]
    state: dict[str, int]
    claim_status: dict[str, int]
    archived: dict[str, int]
    table_bytes: dict[str, int]


class Project(Struct):
    id: str
    business_ids: list[str]
    remotes: list[str]
    folders: list[str]
    entries: int


class Injection(Struct, omit_defaults=True):
    """Text for an agent's context, and the entries in it. `explain` says why each is there."""

    context: str
    results: list[Summary]
    explain: dict[str, str] | None = None


class Checkpoint(Struct):
    id: str
    worktree: str
    branch: str | None
    commit: str | None
    session_id: str | None
    closed: bool
    recorded_at: datetime
    goal: str
    done: list[str]
    next: list[str]
    decisions: list[str]
    verified: list[str]


class SavedCheckpoint(Struct):
    created: bool
    checkpoint: Checkpoint


class Resumption(Struct):
    """The counts are None where git cannot tell."""

    checkpoint: Checkpoint | None
    commits_since: int | None = None
    commits_dropped: int | None = None
    uncommitted_files: int | None = None


class ImportedNote(Struct):
    """`source` is its file and line. It has no id in a preview."""

    id: str | None
    content: str
    source: str
    fingerprint: str


class Skipped(Struct):
    path: str
    reason: str


class NotesImport(Struct):
    """`results` are the new statements. `changed` and `vanished` are earlier ones that their file no longer has."""

    applied: bool
    submission_id: str | None = None
    files: list[str] = []
    results: list[ImportedNote] = []
    known: int = 0
    changed: list[ImportedNote] = []
    vanished: list[ImportedNote] = []
    skipped: list[Skipped] = []


class ExportImport(Struct):
    applied: bool
    mode: str
    counts: dict[str, int]
    added: int | None = None
    known: int | None = None


class Backfill(Struct):
    applied: bool
    transcripts: int
    declarations: int = 0
    missed: int = 0
    stored: int = 0
    held: int = 0
    extraction_jobs: list[str] = []


class Output(Struct):
    batch: int
    model: str
    raw: str
    finish_reason: str | None
    usage: Any
    created_at: datetime


class Problem(Struct):
    path: str
    error: str
    value: Any
    action: str | None
    reason: str | None
