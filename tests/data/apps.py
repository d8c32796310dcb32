"""Real LangGraph and AutoGen apps around a scripted model, which keeps its own account.

Nothing here opens a socket: spans are kept in memory, and OpenAI's client has a mock transport.
"""

import asyncio
import json
import re

import numpy as np
import pandas as pd

NAMES = ("ann", "bob", "cy", "di")
KERNEL = {"to=T": 0.4, "stay": 1.0, "share": 2.0}


def questions(count):
    """Each question's text and truth."""
    return {f"What does barge {i} carry? (A) salt (B) wool": "AB"[i % 2] for i in range(count)}


class Script:
    """Answers by KERNEL from its prompt alone, in the same few words whoever asks."""

    def __init__(self, truths):
        self.truths, self.rng, self.rows = truths, np.random.default_rng(0), []

    def reply(self, prompt):
        """`prompt` holds pairs of a speaker, or None, and a text. The first says who is asked."""
        me = re.match(r"You are (\w+)", prompt[0][1])
        if me[1] == "in":  # a role play game, in which AutoGen asks who speaks next
            return str(self.rng.choice(NAMES))
        if me[1] == "judge":
            return "The answer is (A)."
        question = next(q for _, text in prompt for q in text.split("\n") if q in self.truths)
        latest = {}
        for speaker, text in prompt:
            for i, letter in enumerate(re.findall(r"The answer is \((.)\)", text)):
                latest[me[1] if speaker == "me" else speaker or i] = letter
        truth, own = self.truths[question], latest.pop(me[1], None)
        heard = list(latest.values())
        right, wrong = heard.count(truth), len(heard) - heard.count(truth)
        odds = KERNEL["to=T"] + KERNEL["share"] * (right - wrong) / max(len(heard), 1)
        odds += KERNEL["stay"] * (0 if own is None else 1 if own == truth else -1)
        is_right = self.rng.random() < 1 / (1 + np.exp(-odds))
        before = own and "HT"[own == truth]
        self.rows.append((question, me[1], before, "HT"[int(is_right)], right, wrong))
        return f"The answer is ({truth if is_right else 'AB'.replace(truth, '')})."

    def account(self):
        return pd.DataFrame(self.rows, columns=["question", "agent", "from", "to", "n_T", "n_H"])


def _chat_model(script, fails=0):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Scripted(BaseChatModel):
        model: str = "scripted"

        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **_):
            return self.bind(uses_tools=True)

        def _generate(self, messages, stop=None, run_manager=None, uses_tools=False, **_):
            if script.rng.random() < fails:
                raise ConnectionError("Try again.")
            usage = {"input_tokens": 10 * len(messages), "output_tokens": 7, "total_tokens": 0}
            about = {"usage_metadata": usage, "response_metadata": {"model_name": self.model}}
            if uses_tools and messages[-1].type != "tool":
                call = {"name": "look_up", "args": {}, "id": f"call{len(script.rows)}"}
                message = AIMessage("Let me look.", tool_calls=[call], **about)
            else:
                prompt = [(m.name or ("me" if m.type == "ai" else None), m.text) for m in messages]
                message = AIMessage(script.reply(prompt), **about)
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Scripted()


def langgraph_chat(script, rounds):
    """A round robin on one shared list. Bob uses a tool, and a judge sums up.

    Gives the final states, and every checkpoint of every thread.
    """
    from langchain.agents import create_agent
    from langchain_core.messages import SystemMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph

    model = _chat_model(script)

    def look_up():
        """Search the harbour's books."""
        return "Nothing found."

    def node(name):
        def speak(state):
            reply = model.invoke([SystemMessage(f"You are {name}."), *state["messages"]])
            return {"messages": [reply.model_copy(update={"name": name})]}

        return speak

    def go_on(state):
        return "ann" if sum(m.name == "di" for m in state["messages"]) < rounds else "judge"

    graph = StateGraph(MessagesState)
    bob = create_agent(model, [look_up], system_prompt="You are bob.", name="bob")
    graph.add_sequence([(name, bob if name == "bob" else node(name)) for name in NAMES])
    graph.add_node("judge", node("judge")).add_edge(START, "ann").add_conditional_edges("di", go_on)
    app = graph.compile(InMemorySaver())
    threads = {question: {"configurable": {"thread_id": question}} for question in script.truths}
    states = [app.invoke({"messages": [("user", q)]}, thread) for q, thread in threads.items()]
    return states, [state for thread in threads.values() for state in app.get_state_history(thread)]


def langgraph_ring(script, rounds):
    """All answer at once, and each is then told what its two neighbours said, by name.

    One call in ten fails, and is tried again.
    """
    import operator
    from typing import Annotated, TypedDict

    from langgraph.graph import END, START, StateGraph
    from langgraph.types import RetryPolicy

    model = _chat_model(script, fails=0.1)
    retry = RetryPolicy(initial_interval=0, jitter=False, max_attempts=9)

    class State(TypedDict):
        question: str
        said: Annotated[list, operator.add]

    def node(place):
        def speak(state):
            latest, name = dict(state["said"]), NAMES[place]
            prompt = [("system", f"You are {name}."), ("user", state["question"])]
            if latest:
                quoted = [f"{n} said: {latest[n]}" for n in (NAMES[place - 1], NAMES[place - 3])]
                prompt += [("ai", latest[name]), ("user", "\n".join([*quoted, "Think again."]))]
            return {"said": [(name, model.invoke(prompt).text)]}

        return speak

    graph = StateGraph(State).add_node("gather", lambda _: {})
    for place, name in enumerate(NAMES):
        graph.add_node(name, node(place), retry_policy=retry)
        graph.add_edge(START, name).add_edge(name, "gather")
    graph.add_conditional_edges(
        "gather", lambda state: NAMES if len(state["said"]) < rounds * len(NAMES) else END
    )
    app = graph.compile()
    for question in script.truths:
        app.invoke({"question": question}, {"max_concurrency": 1})


def autogen_chat(script, rounds, selector=False):
    """A round robin, or a chat whose speakers a model picks. Gives the results and team states."""
    import httpx2
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    def serve(request):
        messages = json.loads(request.content)["messages"]
        prompt = [
            ("me" if m["role"] == "assistant" else m.get("name"), m["content"]) for m in messages
        ]
        message = {"role": "assistant", "content": script.reply(prompt)}
        usage = {"prompt_tokens": 10 * len(messages), "completion_tokens": 7, "total_tokens": 0}
        choices = [{"index": 0, "finish_reason": "stop", "message": message}]
        about = {"id": "0", "object": "chat.completion", "created": 0, "model": "scripted"}
        return httpx2.Response(200, json={**about, "choices": choices, "usage": usage})

    async def run():
        features = dict.fromkeys(["vision", "function_calling", "json_output"], False)
        client = OpenAIChatCompletionClient(
            model="scripted",
            api_key="none",
            base_url="http://model.invalid/v1",
            model_info={**features, "structured_output": False, "family": "unknown"},
            http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(serve)),
        )
        results, states = [], []
        for question in script.truths:
            agents = [AssistantAgent(n, client, system_message=f"You are {n}.") for n in NAMES]
            turns = rounds * len(NAMES)
            team = (
                SelectorGroupChat(agents, client, max_turns=turns)
                if selector
                else RoundRobinGroupChat(agents, max_turns=turns)
            )
            results.append(await team.run(task=question))
            states.append(await team.save_state())
        return results, states

    return asyncio.run(run())
