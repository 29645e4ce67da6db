from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from planner.views import files, people, plan, routes, saved, team

urlpatterns = [
    path("", plan.new, name="plan"),
    path("plan/review", plan.review, name="plan-review"),
    path("plan/requests", plan.requests, name="plan-requests"),
    path("plan/download", plan.download_notice, name="plan-download"),
    path("plan/rows", files.rows, name="plan-rows"),
    path("plan/export", files.export, name="plan-export"),
    path("plan/import", files.import_, name="plan-import"),
    path("plan/save", saved.save, name="plan-save"),
    path("plan/saved/<int:pk>/delete", saved.delete, name="plan-delete"),
    path("routes", routes.index, name="routes"),
    path("routes/new", routes.add, name="route-add"),
    path("routes/<int:pk>", routes.edit, name="route-edit"),
    path("routes/<int:pk>/archive", routes.archive, name="route-archive"),
    path("sign-in", LoginView.as_view(template_name="people/sign_in.html"), name="sign-in"),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("join/<slug:token>", people.join, name="join"),
    path("account", people.account, name="account"),
    path("account/tokens", people.add_token, name="token-add"),
    path("account/tokens/<int:pk>/revoke", people.revoke_token, name="token-revoke"),
    path("team", team.settings, name="team"),
    path("team/profiles/new", team.profile, name="profile-add"),
    path("team/profiles/<int:pk>", team.profile, name="profile-edit"),
    path("team/profiles/<int:pk>/delete", team.delete_profile, name="profile-delete"),
    path("team/audit", team.audit, name="audit"),
    path("team/people", people.index, name="people"),
    path("team/people/<int:pk>", people.edit, name="person"),
    path("team/people/<int:pk>/reset", people.reset, name="person-reset"),
    path("team/invitations", people.invite, name="invite"),
    path("team/invitations/<int:pk>/withdraw", people.withdraw, name="invite-withdraw"),
]
