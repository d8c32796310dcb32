"""A stand-in for vLLM's queue. Its model is a formula, and its calls finish out of order."""

import math
from types import SimpleNamespace

VOCABULARY = 40
SamplingParams = SimpleNamespace


def log_probabilities(ids):
    weights = [1 + (token * 7 + sum(ids)) % VOCABULARY for token in range(VOCABULARY)]
    return [math.log(weight / sum(weights)) for weight in weights]


class LLM:
    """Fails the calls whose prompts hold token 13. A sampled reply is its seed's number of 3s."""

    def __init__(self, model, max_model_len, **arguments):
        self.model_config = SimpleNamespace(max_model_len=max_model_len)
        self.llm_engine = self
        self.queue, self.calls, self.depths = [], 0, []

    def add_request(self, request_id, prompt, params, priority):
        assert len(prompt["prompt_token_ids"]) < self.model_config.max_model_len
        self.queue.append((priority, request_id, prompt["prompt_token_ids"], params))
        self.calls += 1

    def step(self):
        self.depths.append(len(self.queue))
        self.queue.sort(key=lambda call: call[0])
        running, self.queue = self.queue[:7], self.queue[7:]
        return [
            SimpleNamespace(request_id=key, finished=finished, outputs=[_output(ids, params)])
            for _, key, ids, params in reversed(running)
            for finished in (False, True)
        ]


def _output(ids, params):
    if 13 in ids:
        return SimpleNamespace(finish_reason="error", token_ids=[], logprobs=None)
    if params.temperature == 1:
        reason = "stop" if params.seed < params.max_tokens else "length"
        said = [3] * min(params.seed, params.max_tokens)
        return SimpleNamespace(finish_reason=reason, token_ids=said)
    logs = log_probabilities(ids)
    ranked = sorted(range(VOCABULARY), key=logs.__getitem__, reverse=True)
    shown = [*params.logit_bias, *ranked[: None if params.logprobs < 0 else params.logprobs]]
    top = {token: SimpleNamespace(logprob=logs[token]) for token in shown}
    return SimpleNamespace(finish_reason="length", token_ids=shown[:1], logprobs=[top])
