"""Operations that bring memory in and take it out. They are the person's alone, and load their libraries on use."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, Unpack

from jth.errors import InputError
from jth.memo import ids, lifecycle, reading
from jth.memo.access import Access, Selectors
from jth.memo.evidence import Origin
from jth.memory.base import Operations
from jth.records import Backfill, Decision, ExportImport, NotesImport, Output, Problem, Results, Submission
from jth.search.selection import Selection, Visibility, resolve

Location = str | os.PathLike[str]


class Moving(Operations):
    def import_notes(
        self, paths: Sequence[Location] = (), *, apply: bool = False, ignored: bool = False
    ) -> NotesImport:
        """Take Markdown notes in as candidates; by default, the project's instruction files and note folders."""
        from jth.imports import notes

        named = [Path(os.path.abspath(path)) for path in paths]
        outcome = notes.import_notes(
            self._store, *self._person("import").workplace(), named, apply=apply, with_ignored=ignored
        )
        return self._queued(outcome) if outcome.submission_id else outcome

    def undo_import(self, submission: str) -> Decision:
        """Archive the entries that a submission made."""
        with self._access() as (connection, access):
            access.require_person("import")
            entry_ids = lifecycle.made_by(connection, access.submission(submission))
        return lifecycle.decide(self._store, access.actor, "archive", entry_ids, "its import was undone")

    def import_export(self, path: Location, *, apply: bool = False) -> ExportImport:
        """Restore an export into an empty database, or merge it into a used one."""
        from jth.imports import merge

        self._person("import")
        outcome = merge.import_export(self._store, os.fspath(path), apply=apply)
        return self._queued(outcome) if apply else outcome

    def export(self, file: IO[bytes], *, format: str = "jsonl", **selectors: Unpack[Selectors]) -> dict[str, int]:
        """Write out the selection. With none: as JSON Lines the whole database, as Markdown this project's handbook."""
        from jth.imports import export

        access = self._person("export")
        if (write := {"jsonl": export.as_jsonl, "markdown": export.as_handbook}.get(format)) is None:
            raise InputError("The format must be jsonl or markdown.")
        with self._store.database.snapshot() as connection:
            selection = Access(connection, self._caller).named(selectors)
            if selection is None and format == "markdown" and access.project:
                selection = access.default()
            window = resolve(connection, selection or Selection(), Visibility())
            return write(connection, window, file, everything=selection is None)

    def backfill(
        self,
        *,
        apply: bool = False,
        extract: bool = False,
        model: str | None = None,
        review: bool = False,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> Backfill:
        """Take in the declarations of this project's past sessions that the hooks missed."""
        from jth.hosts import transcripts
        from jth.imports import backfill, extraction

        access = self._person("backfill")
        project, place = access.workplace()
        origin, pasts = Origin("", project, access.default().businesses, place), backfill.find(self._store, project)
        outcome = backfill.backfill(self._store, origin, pasts, apply=apply, progress=progress)
        for done, past in enumerate(pasts if extract and apply else ()):
            progress(done, len(pasts))
            name = f"backfill {past.host} {past.session_id}"
            with self._store.database.connection() as connection:
                job_id = extraction.job_id(connection, name)
                is_sent = reading.receipt(connection, job_id) is not None
            if not is_sent:
                with transcripts.opened(past.path) as file:
                    messages = backfill.own_messages(past, file)
                    extraction.send(
                        self._store,
                        name,
                        past.host,
                        origin._replace(session_id=past.session_id),
                        messages,
                        model,
                        review=review,
                    )
            extraction.run(self._store, job_id)
            outcome.extraction_jobs.append(job_id)
        return self._queued(outcome) if apply else outcome

    def send(
        self, document: dict[str, Any], *, wait: bool = False, review: bool = False, model: str | None = None
    ) -> Submission:
        """Queue a conversation for extraction by a second model. Nothing calls that model but `wait` or `extract()`."""
        from jth.imports import conversation, extraction

        access, given = self._person("send"), conversation.read_input(document)
        projects = (
            sorted({ids.checked_name(each, "project") for each in given.scope.project_ids}) or access.default().projects
        )
        businesses = tuple(sorted({ids.checked_name(each, "business") for each in given.scope.business_ids}))
        origin = Origin(
            given.source.session_id,
            projects[0],
            businesses,
            access.place if projects[0] == access.project else None,
            tuple(projects[1:]),
        )
        job_id, _ = extraction.send(
            self._store, given.submission_id, given.source.provider, origin, given.conversation(), model, review=review
        )
        if wait:
            extraction.run(self._store, job_id)
            self._backend.worker.finish()
        with self._store.database.snapshot() as connection:
            return reading.submission(self._store, connection, job_id)

    def extract(self) -> None:
        """Run the extractions that wait."""
        from jth.imports import extraction

        self._person("work --extract")
        extraction.run(self._store)
        self._queued(None)

    def retry_extraction(
        self, id: str | None = None, *, model: str | None = None, timeout_ms: int | None = None
    ) -> list[str]:
        """Run failed and partial extractions again. Answers that this model has given already are reused."""
        from jth.imports import extraction

        self._person("retry --extract")
        retried = extraction.retry(self._store, id and self._submission(id), model, timeout_ms)
        if id and not retried:
            raise InputError(f"{id} is not a failed or partial extraction under these settings.")
        for job_id in retried:
            extraction.run(self._store, job_id)
        return self._queued(retried)

    def outputs(self, id: str) -> Results[Output]:
        """A second model's raw answers, with their token usage."""
        from jth.imports import extraction

        submission_id = self._submission(id)
        with self._store.database.connection() as connection:
            return extraction.outputs(connection, submission_id)

    def recover(self, id: str, mends: list[dict[str, Any]] | None = None) -> Results[Problem]:
        """List what a submission could not take, after applying any mends."""
        from jth.imports import recovery

        self._person("recover")
        problems = recovery.recover(self._store, self._submission(id), mends)
        return self._queued(problems) if mends else problems

    def _person(self, command: str) -> Access:
        with self._access() as (_, access):
            access.require_person(command)
            return access

    def _submission(self, id: str) -> str:
        with self._access() as (_, access):
            return access.submission(id)
