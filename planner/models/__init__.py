from planner.models.people import ApiToken, Invitation, Role, User
from planner.models.routes import Route
from planner.models.spending import Tally
from planner.models.team import AuditEvent, Profile, SavedPlan, Team
from planner.models.uploads import Upload

__all__ = [
    "ApiToken",
    "AuditEvent",
    "Invitation",
    "Profile",
    "Role",
    "Route",
    "SavedPlan",
    "Tally",
    "Team",
    "Upload",
    "User",
]
