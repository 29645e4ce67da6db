"""One contract for each kind of route. Nothing outside this package branches on a route's kind."""

from planner.contracts.base import Contract
from planner.contracts.compatible import Compatible
from planner.contracts.llamacpp import LlamaCpp
from planner.contracts.ollama import Ollama
from planner.contracts.openai import OpenAI
from planner.contracts.sglang import SGLang
from planner.contracts.transformers import Transformers
from planner.contracts.vllm import VLLM
from planner.contracts.zai import ZAI

CONTRACTS: dict[str, Contract] = {
    contract.kind: contract
    for contract in (ZAI(), VLLM(), SGLang(), Transformers(), OpenAI(), LlamaCpp(), Ollama(), Compatible())
}
