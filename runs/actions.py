"""What a person can do to a run once it is launched."""

from django.core.exceptions import PermissionDenied
from django.utils import timezone

from planner import allowances
from planner.contracts.failures import Failure
from planner.db import turn
from planner.guard import Review, review_policy
from planner.guard.features import cap_problems, probe_problems
from planner.guard.reservation import Share, draw_share, judge_share
from planner.models import AuditEvent, User
from planner.plan import MAX_CANDIDATES
from planner.problems import Refused, refuse
from planner.route import Usage
from planner.values import plural
from runs import conclusion
from runs.books import Books, hold, open_books, settle
from runs.collector.text import storable
from runs.launch import draw_attempt, enqueue, extend, grow, judge_attempt
from runs.models import Attempt, Decision, Outcome, Run, Status
from runs.models.runs import Result

NEVER_SENT = Failure("cancelled", "cancelled", "Cancelled before it was sent.")
# States of a slot that never got a whole answer.
REPLACEABLE = ("failed", "unknown", "missing", "cancelled", "aborted", "doubtful", "unended", "filtered")
MOST_NOTE = 2000


def require_manager(user: User, owner_id: int) -> None:
    if not user.may_manage(owner_id):
        raise PermissionDenied("Only its owner or an admin can do that.")


def cancel(user: User, run: Run) -> None:
    """Pending attempts end here. Workers see the mark and close the ones in flight."""
    require_manager(user, run.owner_id)
    with turn(), open_books() as books:
        stop(books, books.run(run.pk))
    conclusion.conclude(books.due)


def stop(books: Books, run: Run) -> None:
    # A judge that was asked about a finished run can be cancelled too.
    if run.live or run.attempts.filter(outcome__in=(Outcome.PENDING, Outcome.SENT)).exists():
        run.cancelled_at = timezone.now()
        for attempt in books.pending(run):
            books.end_without_reply(attempt, NEVER_SENT)


def replace(user: User, run: Run, index: int) -> int:
    """Draw one more candidate for a slot that failed, in a slot of its own. Returns its index."""
    require_manager(user, run.owner_id)
    with turn(), open_books() as books:
        run = books.run(run.pk)
        if earlier := run.attempts.filter(replaces=index).light().first():
            return int(earlier.slots[0])
        _require_finished(run)
        plan = run.plan
        if plan.strategy == "beam" or not run.candidates.filter(index=index, state__in=REPLACEABLE).exists():
            raise refuse("not-replaceable", "Only a sampled candidate that failed can be replaced.")
        if run.count >= 2 * MAX_CANDIDATES:
            raise refuse("not-replaceable", "This run has too many replacements. Run it again instead.")
        # The route's limits, and what is known of it, may have changed since the launch.
        today = run.route.spec()
        if errors := [
            one for one in (*cap_problems(plan, today), *probe_problems(plan, today)) if one.severity == "error"
        ]:
            raise Refused(errors)
        attempts = [draw_attempt(run, plan, [run.count])]
        shares = [draw_share(plan, run.spec, 1)]
        attempts[0].replaces = index
        run.count += 1
        # The judge has to see the new candidate too.
        if plan.selection.active_judge:
            route = run.attempts.light().exclude(judging=None).earliest("pk").spec
            attempts.append(judge_attempt(run, plan.but(count=run.count), route))
            shares.append(judge_share(plan.but(count=run.count), route))
        _extend(books, run, user, shares)
        enqueue(books, attempts)
        run.status, run.cancelled_at = Status.RUNNING, None
    return run.count - 1


def billed_usage(attempt: Attempt, input_tokens: int | None, output_tokens: int | None) -> Usage:
    """A cost without its input would be too low, so a priced route needs both figures."""
    if output_tokens is None or (input_tokens is None and attempt.reserved_money is not None):
        needed = "output tokens" if attempt.reserved_money is None else "input and output tokens"
        raise refuse("field-required", f"Give the {needed} that attempt {attempt.uid[:8]} was billed for.")
    return Usage(input_tokens or 0, output_tokens)


def reconcile(user: User, billed: dict[int, Usage | None]) -> int:
    """Settle attempts by what the provider's console shows: their usage, or None for not billed."""
    with turn(), open_books() as books:
        attempts = books.attempts(Attempt.objects.holding().filter(pk__in=billed).ids())
        for attempt in attempts:
            require_manager(user, attempt.run.owner_id)
            usage = billed[attempt.pk]
            settle(attempt, usage or Usage(0, 0))
            attempt.reconciled_by, attempt.reconciled_at, attempt.billed = user, timezone.now(), usage is not None
        if attempts:
            changes = {attempt.uid: ["", _as_reconciled(attempt)] for attempt in attempts}
            AuditEvent.record(user, f"reconciled {plural(len(attempts), 'attempt')}", changes)
    return len(attempts)


def reopen(user: User, run: Run, uid: str) -> None:
    """Undo a reconciliation: the attempt holds its reservation again until somebody settles it."""
    require_manager(user, run.owner_id)
    with turn(), open_books() as books:
        attempts = books.attempts(run.attempts.filter(uid=uid, reconciled_at__isnull=False).ids())
        attempt = next(iter(attempts), None)
        if not attempt or not attempt.generated or (attempt.usage or {}).get("completion_tokens") == attempt.used:
            raise refuse("not-reconciled", "Only figures that a person gave can be undone, and not a receipt's.")
        AuditEvent.record(user, "reopened an attempt", {uid: [_as_reconciled(attempt), "held"]})
        hold(attempt)
        attempt.used, attempt.cost, attempt.input_tokens, attempt.needs_reconciling = 0, 0, None, True
        attempt.reconciled_by = attempt.reconciled_at = attempt.billed = None


def _as_reconciled(attempt: Attempt) -> str:
    return f"billed, {attempt.input_tokens or 0:,} in and {attempt.used:,} out" if attempt.billed else "not billed"


def override(user: User, run: Run, index: int | None, note: str, blind: bool = False) -> None:
    """A person's choice, where None says that none will do. The automatic selection stays as it is."""
    note = storable(note.strip())
    if not note or len(note) > MOST_NOTE:
        raise refuse("field-required", f"Say why, in at most {MOST_NOTE:,} characters.", "note")
    with turn(), open_books() as books:
        run = books.run(run.pk)
        _require_finished(run)
        if index is not None and not any(
            one.index == index and (one.content or one.tool_calls) for one in run.candidates.all()
        ):
            raise refuse("value-invalid", f"Candidate {index} has no answer to choose.", "index")
        choice = {"index": index, "reason": note, "tied": False}
        Decision.objects.create(run=run, kind=Decision.Kind.OVERRIDE, by=user, blind=blind, choice=choice)
        result = Result.NONE if index is None else Result.SELECTED
        Run.objects.filter(pk=run.pk).update(overridden=True, chosen=index, result=result)
        # Its batch's results have to follow.
        run.due_at = timezone.now() if run.batch_id else run.due_at
    conclusion.conclude([run.pk] if run.batch_id else [])


def review_trial(user: User, run: Run, raw: object) -> Review:
    return review_policy(raw, run.plan.but(count=run.count), allowances.snapshot(user))


def try_policy(user: User, run: Run, raw: object) -> Decision:
    """Select again from the same candidates. Only a judge costs anything, and it is reserved like any attempt."""
    _require_finished(run)
    found = review_trial(user, run, raw)
    if not found.valid or not found.plan:
        raise Refused(found.problems)
    policy = found.plan.selection
    trial = Decision(run=run, kind=Decision.Kind.TRIAL, by=user, policy=policy.plain())
    (case,) = conclusion.read([run.pk])
    judge = judge_attempt(run, found.plan, found.judge_route) if found.judge_route else None
    asked = conclusion.question(case, policy, judge) if judge else None
    if not asked:
        trial.choice = conclusion.plain(conclusion.choose(case, policy))
    with turn(), open_books() as books:
        run = books.run(run.pk)
        _require_finished(run)
        if judge and asked:
            require_manager(user, run.owner_id)
            # A second click must not pay for a second verdict.
            if waiting := run.decisions.filter(choice=None).first():
                return waiting
        trial.save()
        if judge and asked:
            _extend(books, run, user, [judge_share(found.plan, judge.spec)])
            judge.judging, judge.due_at = judge.judging | {"plan": asked.plain(), "trial": trial.pk}, timezone.now()
            run.cancelled_at = None
            enqueue(books, [judge])
    return trial


def _extend(books: Books, run: Run, user: User, shares: list[Share]) -> None:
    extend(run, user, shares)
    if run.batch_id:
        grow(books.batch(run.batch_id), shares)


def _require_finished(run: Run) -> None:
    if run.erased_at:
        raise refuse("run-erased", "This run's text has been erased.")
    if run.live:
        raise refuse("run-not-finished", "Wait for the run to finish first.")
