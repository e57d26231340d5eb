"""The pages. None of them changes anything."""

from starlette.responses import Response

from jth.hosts import doctor
from jth.memo import browsing, lookup, pairs, trends
from jth.memo.browsing import Filter
from jth.panel import charts
from jth.panel.visit import Visit

_ROWS = 20
_FEW_ROWS = 10
_PERIODS = (7, 30, 90)


def overview(visit: Visit) -> Response:
    days = visit.number("days", 30)
    found = visit.memory.trends(days=days, **visit.selectors)
    jobs = visit.memory.unfinished_jobs(limit=_FEW_ROWS + 1, offset=visit.number("skip")).results
    return visit.render(
        "overview",
        trends=found,
        many=trends.MANY,
        periods=_PERIODS,
        charts={what: charts.bars(found.days, counts) for what, counts in found.counts.items()},
        status=visit.memory.status(summary=True),
        jobs=jobs,
        size=_FEW_ROWS,
        checks=doctor.examine(visit.site.folder, visit.site.env_file).checks,
    )


def memories(visit: Visit) -> Response:
    wanted = Filter(visit.query.get("state") or "live", visit.query.get("status") or "trusted")
    query = visit.query.get("q", "").strip()
    controls = {"query": query, "wanted": wanted, "states": browsing.STATES, "statuses": browsing.STATUSES}
    if not query:
        page = visit.memory.browse(
            state=wanted.state,
            status=wanted.status,
            as_of=visit.as_of,
            before=visit.cursor("before"),
            limit=_ROWS,
            **visit.selectors,
        )
        return visit.render("memories", entries=page.results, older=page.older, **controls)
    seen = wanted.visibility
    found = visit.memory.search(
        query,
        limit=lookup.MAX_LIMIT,
        history=seen.history,
        candidates=seen.candidates,
        archived=seen.archived,
        as_of=visit.as_of,
        **visit.selectors,
    )
    hits, skip = [hit for hit in found if wanted.admits(hit)], visit.number("skip")
    return visit.render(
        "memories",
        entries=hits[skip : skip + _ROWS],
        found=found,
        total=len(hits),
        size=_ROWS,
        most=lookup.MAX_LIMIT,
        **controls,
    )


def entry(visit: Visit) -> Response:
    found = visit.memory.read(visit.entry_id, as_of=visit.as_of)
    story = visit.memory.story(found.id, as_of=visit.as_of, limit=_FEW_ROWS, offset=visit.number("skip"))
    events = [(each.received_at, 0, each) for each in story.versions]
    decisions = [(each.recorded_at, 1, each) for each in found.actions]
    timeline = sorted([*events, *decisions], key=lambda event: event[:2], reverse=True)
    return visit.render("entry", entry=found, story=story, timeline=timeline, size=_FEW_ROWS)


def review(visit: Visit) -> Response:
    state, status = browsing.AWAITING_REVIEW
    memory = visit.memory
    page = memory.browse(state=state, status=status, before=visit.cursor("before"), limit=_FEW_ROWS, **visit.selectors)
    rows = [(each, memory.read(each.id, level="evidence").sources, memory.story(each.id).held) for each in page]
    return visit.render("review", rows=rows, older=page.older)


def conflicts(visit: Visit) -> Response:
    return visit.render(
        "conflicts",
        declared=visit.memory.browse_conflicts(before=visit.cursor("declared"), **visit.selectors),
        suspected=visit.memory.browse_conflicts(suspected=True, before=visit.cursor("suspected"), **visit.selectors),
        stretch=pairs.STRETCH,
    )


def tidy(visit: Visit) -> Response:
    page = visit.memory.browse_tidy(before=visit.cursor("before"), limit=_FEW_ROWS, **visit.selectors)
    others, skip = [each for each in page if each.kind != "near_duplicate"], visit.number("skip")
    return visit.render(
        "tidy",
        repeats=[each for each in page if each.kind == "near_duplicate"],
        twins=page.twins,
        older=page.older,
        others=others[skip : skip + _ROWS],
        total=len(others),
        size=_ROWS,
        stretch=pairs.STRETCH,
    )


ROUTES = {
    "/": overview,
    "/memories": memories,
    "/entries/{id}": entry,
    "/review": review,
    "/conflicts": conflicts,
    "/tidy": tidy,
}
