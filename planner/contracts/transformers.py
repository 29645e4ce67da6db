"""A Hugging Face checkpoint run by a worker's own model process."""

from collections.abc import Iterator

from planner.contracts.base import Contract, Draw, Range, Request, present
from planner.plan import MAX_CANDIDATES, Plan
from planner.problems import NO_LOGPROBS, Problem, error, fix
from planner.route import RouteSpec
from planner.values import Json


class Transformers(Contract):
    kind = "transformers"
    label = "Transformers"
    summary = "A Hugging Face model on the worker itself. No key, no server."
    engine = "local"
    preset = {"model": "HuggingFaceTB/SmolLM2-360M-Instruct", "max_concurrency": 1, "default_cap": 128}
    default_strategy = "single-request"
    takes_n = True
    takes_beams = True
    takes_prefill = True
    takes_tools = False
    response_formats = ("text",)
    efforts = ()
    max_stops = 16
    ranges = {
        "temperature": Range(0, None, 1.0),
        "top_p": Range(0, 1, 1.0, above_low=True),
        "top_k": Range(0, None, 0),
        "min_p": Range(0, 1, 0.0),
        "repetition_penalty": Range(0, None, 1.0, above_low=True),
    }
    logprob_meaning = "raw, before temperature, penalties and truncation"

    def problems(self, plan: Plan, route: RouteSpec) -> Iterator[Problem]:
        if plan.extra_body:
            message = "A local model has no request body to add to."
            yield error("feature-not-supported", "extra_body", message, fix("Remove it", "extra_body"))
        if plan.strategy != "beam":
            return
        if not 2 <= (plan.sampling.num_beams or 0) <= MAX_CANDIDATES:
            message = f"Beam search takes from 2 to {MAX_CANDIDATES} beams."
            beams = max(plan.count, 4)
            yield error(
                "value-out-of-range", "sampling.num_beams", message, fix(f"Use {beams}", "sampling.num_beams", beams)
            )
        if plan.logprobs:
            message = "Beams have sequence scores, not token probabilities."
            yield error("feature-not-supported", "logprobs", message, NO_LOGPROBS)
        if plan.stop:
            yield error(
                "feature-not-supported", "stop", "Beams cannot end at stop strings.", fix("Remove them", "stop")
            )

    def request(self, plan: Plan, route: RouteSpec, draw: Draw) -> Request:
        generate: Json = {
            "max_new_tokens": plan.max_tokens,
            "num_return_sequences": draw.n,
            "num_beams": plan.sampling.num_beams or 1,
        }
        knobs = self.sampling(plan)
        if plan.strategy == "beam":
            generate |= {"do_sample": False, "repetition_penalty": knobs["repetition_penalty"], "length_penalty": 1.0}
        elif plan.sampling.greedy:
            generate |= {"do_sample": False, "repetition_penalty": knobs["repetition_penalty"]}
        else:
            generate |= {"do_sample": True} | knobs
        body = present(
            model=route.model,
            messages=plan.conversation,
            prefill=plan.prefill or None,
            generate=generate,
            seed=draw.seed,
            stop=plan.stop or None,
            enable_thinking=plan.thinking,
            top_logprobs=(plan.top_logprobs or 0) if plan.logprobs else None,
            stream=plan.stream,
        )
        return Request("", {}, body)
