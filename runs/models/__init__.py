from runs.models.attempts import Attempt, Outcome
from runs.models.batches import Batch, Row
from runs.models.probes import Probe
from runs.models.runs import Candidate, Decision, Run, Status, Tag
from runs.models.workers import Heartbeat, JournalEntry

__all__ = [
    "Attempt",
    "Batch",
    "Candidate",
    "Decision",
    "Heartbeat",
    "JournalEntry",
    "Outcome",
    "Probe",
    "Row",
    "Run",
    "Status",
    "Tag",
]
