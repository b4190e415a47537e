r"""Writes the traces beside this file, with the real instrumentations and a model that it serves itself.

    pip install openai 'pydantic-ai-slim[openai]' opentelemetry-exporter-otlp-json-file \
        opentelemetry-instrumentation-openai-v2 opentelemetry-util-genai==0.4b0 httpx \
        openinference-instrumentation-openai
    python write.py KIND > KIND.jsonl

Two customers talk to one agent at the same time, each for two turns.
"""

import json
import os
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import zip_longest
from typing import Any

KIND = sys.argv[1]
CAPTURE = {"gen-ai": "SPAN_ONLY", "gen-ai-events": "EVENT_ONLY"}
os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = CAPTURE.get(KIND, "NO_CONTENT")
SYSTEM = "You help the customers of a bicycle shop."
PARAMETERS = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOL: Any = {
    "type": "function",
    "function": {"name": "find_order", "description": "Finds an order.", "parameters": PARAMETERS},
}


def find_order(order: str) -> dict[str, str]:
    """Finds an order."""
    return {"order": order, "state": "packed" if order.endswith("1") else "shipped", "api_key": "made-up-7f3a9c1e5b2d"}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        last = request["messages"][-1]
        message: dict[str, Any] = {"role": "assistant", "content": "A title"}
        if last["role"] == "tool":
            message["content"] = "{order} is {state}.".format(**json.loads(last["content"]))
        elif "tools" in request:
            order = last["content"].split()[-1].rstrip("?")
            function = {"name": "find_order", "arguments": json.dumps({"order": order})}
            message |= {
                "content": None,
                "tool_calls": [{"id": f"call_{order}", "type": "function", "function": function}],
            }
        choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
        usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
        reply = {
            "id": "r",
            "object": "chat.completion",
            "created": 1,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_: Any) -> None:
        pass


def with_the_sdk(customer: str) -> Iterator[None]:
    """Each request is a trace of its own, and nothing names the conversation."""
    from openai import OpenAI

    client = OpenAI()
    messages: list[Any] = [{"role": "system", "content": SYSTEM}]
    for number in (1, 2):
        messages.append({"role": "user", "content": f"Where is order {customer}{number}?"})
        while messages[-1]["role"] != "assistant":
            reply = client.chat.completions.create(model="m", messages=messages, tools=[TOOL]).choices[0].message
            messages.append(reply.model_dump(exclude_none=True))
            for call in messages[-1].get("tool_calls", []):
                result = find_order(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
            yield
    client.chat.completions.create(model="m", messages=[{"role": "user", "content": f"Name the chat with {customer}."}])


def with_pydantic_ai(customer: str) -> Iterator[None]:
    """Each turn is a trace, with spans for the agent and its tools."""
    from pydantic_ai import Agent

    Agent.instrument_all()
    agent, history = Agent("openai-chat:m", instructions=SYSTEM, tools=[find_order]), None
    for number in (1, 2):
        history = agent.run_sync(f"Where is order {customer}{number}?", message_history=history).all_messages()
        yield


def instrument() -> None:
    from opentelemetry import _logs, trace
    from opentelemetry.exporter.otlp.json.file import FileSpanExporter
    from opentelemetry.exporter.otlp.json.file._log_exporter import FileLogExporter
    from opentelemetry.sdk._logs import LoggerProvider
    from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    spans, logs = TracerProvider(), LoggerProvider()
    spans.add_span_processor(SimpleSpanProcessor(FileSpanExporter()))
    logs.add_log_record_processor(SimpleLogRecordProcessor(FileLogExporter()))
    trace.set_tracer_provider(spans)
    _logs.set_logger_provider(logs)
    if KIND == "openinference":
        from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference

        OpenInference().instrument()
    elif KIND != "pydantic-ai":
        from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

        OpenAIInstrumentor().instrument()


server = HTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=server.serve_forever, daemon=True).start()
os.environ |= {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1", "OPENAI_API_KEY": "none"}
instrument()
converse = with_pydantic_ai if KIND == "pydantic-ai" else with_the_sdk
for _ in zip_longest(converse("A"), converse("B")):
    pass
