from runs.models.attempts import Attempt, Outcome
from runs.models.probes import Probe
from runs.models.runs import Candidate, Decision, Run, Status
from runs.models.workers import Heartbeat, JournalEntry

__all__ = ["Attempt", "Candidate", "Decision", "Heartbeat", "JournalEntry", "Outcome", "Probe", "Run", "Status"]
