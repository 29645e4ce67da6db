"""Z.AI's hosted API: one candidate a request, and errors told apart by code rather than status."""

from collections.abc import Iterator

from planner.contracts import failures
from planner.contracts.base import Contract, Draw, Range, present
from planner.contracts.failures import Failure
from planner.plan import Plan
from planner.problems import Problem, error, fix
from planner.route import RouteSpec
from planner.values import Json

NEEDS_A_PERSON = Failure(
    "refused", "account", "The account's plan or key type does not allow this. See Z.AI's console.", stops_siblings=True
)
CODES = {
    "1113": failures.NO_BALANCE,
    # Moderation looks at the output too, so the answer may have been generated.
    "1301": Failure(
        "unknown", "filtered", "Z.AI's content filter blocked the prompt or the answer. Reword the prompt."
    ),
    "1231": Failure("unknown", "duplicate", "Z.AI has seen this request id before. Look it up in its console."),
    **dict.fromkeys(("1305", "1312"), failures.BUSY),
    **dict.fromkeys(("1304", "1308", "1310", *map(str, range(1316, 1322))), failures.NO_QUOTA),
    **dict.fromkeys(("1309", "1311", "1313", "1314", "1315"), NEEDS_A_PERSON),
}


class ZAI(Contract):
    kind = "zai"
    label = "Z.AI"
    summary = "Hosted GLM models. Repeated requests only."
    preset = {
        "base_url": "https://api.z.ai/api/paas/v4",
        "model": "glm-5.2",
        "metered": True,
        "max_concurrency": 2,
        "default_cap": 4096,
        "default_thinking": False,
        "input_price": "1.40",
        "cached_price": "0.26",
        "output_price": "4.40",
    }
    takes_seed = False
    logprobs = False
    tool_choices = ("auto",)
    response_formats = ("text", "json_object")
    # Z.AI accepts other names, but turns them into one of these without saying so.
    efforts = ("high", "max")
    thinks_unasked = True
    ranges = {"temperature": Range(0, 1, 1.0), "top_p": Range(0.01, 1, 1.0)}
    # Its schema allows four, its prose one.
    max_stops = 1
    max_cap = 131_072

    def problems(self, plan: Plan, route: RouteSpec) -> Iterator[Problem]:
        for name, value in plan.sampling.knobs().items():
            if name in self.ranges and value != (rounded := round(value, 2)):
                path = f"sampling.{name}"
                yield error(
                    "value-out-of-range", path, "Z.AI takes two decimals at most.", fix(f"Use {rounded}", path, rounded)
                )
        if plan.thinking is False and route.model.lower().startswith("glm-5.3"):
            yield error("feature-not-supported", "thinking", "GLM-5.3 always thinks.", fix("Think", "thinking", True))
        if len(plan.tools or ()) > 128:
            yield error("value-out-of-range", "tools", "Z.AI takes 128 tools at most.")
        if any(message.role == "developer" for message in plan.messages):
            yield error("feature-not-supported", "messages", "Z.AI has no developer role. Use a system message.")

    def sampling(self, plan: Plan) -> Json:
        return {"do_sample": False} if plan.sampling.greedy else {"do_sample": True} | super().sampling(plan)

    def thinking(self, plan: Plan) -> Json:
        switch = "disabled" if plan.thinking is False else "enabled"
        return present(thinking={"type": switch}, reasoning_effort=plan.reasoning_effort)

    def envelope(self, plan: Plan, draw: Draw) -> Json:
        return {"request_id": draw.attempt_id}

    def headers(self, draw: Draw) -> dict[str, str]:
        return {}

    def failure(self, status: int, error: Json) -> Failure:
        return CODES.get(str(error.get("code"))) or super().failure(status, error)
