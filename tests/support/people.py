"""People who use the pages without a browser."""

import re

import httpx

from tests.support.processes import NAMES

PASSWORD = "correct horse battery"


class Person(httpx.Client):
    def __init__(self, site):
        super().__init__(base_url=site.url, trust_env=False, timeout=60, limits=httpx.Limits(keepalive_expiry=2))
        self.site, self.name = site, None

    def submit(self, url, **data):
        if "lineup_csrf" not in self.cookies:
            self.get("/sign-in")
        return self.post(url, data=data, headers={"X-CSRFToken": self.cookies["lineup_csrf"]})

    def join(self, link):
        self.name = f"person{next(NAMES)}"
        assert self.submit(link, username=self.name, password=PASSWORD).status_code == 302
        return self

    def invite(self, role, **allowance):
        return Person(self.site).join(link_in(self.submit("/team/invitations", role=role, **allowance)))

    def api(self):
        token = re.search(r"lu_[\w-]+", self.submit("/account/tokens", name="tests").text)[0]
        return httpx.Client(
            base_url=f"{self.site.url}/api/v1/", headers={"Authorization": f"Bearer {token}"}, trust_env=False
        )

    def id_of(self, other):
        return int(re.search(rf"{other.name}</strong>.*?/team/people/(\d+)", self.get("/team/people").text, re.S)[1])


def link_in(response):
    return re.search(r"http://[^<\s]+/join/[\w-]+", response.text)[0]


def admin_of(site):
    if not hasattr(site, "admin"):
        site.admin = Person(site).join(site.setup_link())
    return site.admin


def route_id(site, name):
    return next(route["id"] for route in site.api.get("routes").json() if route["name"] == name)
