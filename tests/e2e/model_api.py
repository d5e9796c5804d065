"""A mock of the model APIs and login services that agents use, under their real names.

The "model" asks for a list of shell commands, one a turn, and then gives a fixed answer. It listens
on the loopback of the suite's own network namespace, and records all that reaches it.
"""

import base64
import hashlib
import json
import ssl
import struct
import subprocess
import time
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlsplit

from internet import Server, Web, serve_in_thread

ADDRESS = "127.0.0.1"
COMPANY = "models.example.test"
HOSTS = [
    COMPANY,
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
    "api.anthropic.com",
    "platform.claude.com",
    "generativelanguage.googleapis.com",
    "oauth2.googleapis.com",
    "www.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "models.opencode.ai",
    "raw.githubusercontent.com",
    "github.com",
    "api.github.com",
    "api.githubcopilot.com",
    "api.individual.githubcopilot.com",
]
ANSWER = "Mock-says-finished"
USER_CODE = "MOCK-CODE"
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
TEXT_FRAME, CLOSE_FRAME = 1, 8


def unsigned_token(claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "made-up"))
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


# What a login yields. OpenAI's clients read the account from it, and the others do not look.
TOKEN = unsigned_token(
    {
        "email": "ada@example.com",
        "exp": int(time.time()) + 86400,
        "https://api.openai.com/auth": {"chatgpt_account_id": "ada", "chatgpt_plan_type": "plus"},
    }
)
GRANT = {
    "access_token": TOKEN,
    "id_token": TOKEN,
    "refresh_token": "made-up-refresh-token",
    "token_type": "Bearer",
    "expires_in": 86400,
    "scope": "user:profile user:inference",
}
GITHUB_TOKEN = "gho_" + "madeUp" * 6
COPILOT_MODEL = {
    "id": "gpt-5-mini",
    "name": "GPT-5 mini",
    "object": "model",
    "version": "1",
    "model_picker_category": "versatile",
    "is_chat_default": True,
    "is_chat_fallback": True,
    "billing": {"is_premium": False, "multiplier": 0},
    "vendor": "OpenAI",
    "model_picker_enabled": True,
    "policy": {"state": "enabled", "terms": ""},
    "supported_endpoints": ["/chat/completions"],
    "capabilities": {
        "type": "chat",
        "family": "gpt-5-mini",
        "tokenizer": "o200k_base",
        "limits": {"max_context_window_tokens": 128000, "max_prompt_tokens": 100000},
        "supports": {"tool_calls": True, "streaming": True},
    },
}
CHATGPT_ACCOUNT = {
    "id": "ada",
    "workspace_backend_origin": "https://chatgpt.com",
    "account_routing_override": "NO_CONSTRAINT",
}
# Gemini CLI has a prompt rated, to choose a model for it.
RATING = json.dumps({"complexity_reasoning": "easy", "complexity_score": 1})
GEMINI_RATING = {"candidates": [{"content": {"role": "model", "parts": [{"text": RATING}]}}]}
# By the end of the path; the first that fits counts.
FIXED_REPLIES = {
    "/api/accounts/deviceauth/usercode": {
        "device_auth_id": "made-up",
        "user_code": USER_CODE,
        "interval": "1",
    },
    "/api/accounts/deviceauth/token": {
        "authorization_code": "made-up",
        "code_challenge": "made-up",
        "code_verifier": "made-up",
    },
    "/login/device/code": {
        "device_code": "made-up",
        "user_code": USER_CODE,
        "verification_uri": "https://github.com/login/device",
        "expires_in": 900,
        "interval": 1,
    },
    "/login/oauth/access_token": {
        "access_token": GITHUB_TOKEN,
        "token_type": "bearer",
        "scope": "",
    },
    "/copilot_internal/user": {
        "login": "ada",
        "copilot_plan": "individual",
        "chat_enabled": True,
        "endpoints": {"api": "https://api.individual.githubcopilot.com"},
    },
    "/user": {"login": "ada", "id": 1},
    "/token": GRANT,
    "/backend-api/codex/models": {"models": []},
    "/models": {"data": [COPILOT_MODEL]},
    "/backend-api/wham/accounts/check": {"accounts": [CHATGPT_ACCOUNT]},
    "/v1internal:loadCodeAssist": {"currentTier": {"id": "free"}, "cloudaicompanionProject": "ada"},
    "/tokeninfo": {"expires_in": 86400, "scope": ""},
    "/hello": {},
    "/v1internal:generateContent": {"response": GEMINI_RATING},
    ":generateContent": GEMINI_RATING,
}


@dataclass
class Request:
    method: str
    host: str
    path: str
    headers: Message


def objects_in(value):
    """Every JSON object within `value`, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from objects_in(each)


def of_type(kind, value):
    return [each for each in objects_in(value) if each.get("type") == kind]


def offers(tool, request):
    """Agents also ask for titles and summaries, and offer no shell then."""
    return any(each.get("name") == tool for each in objects_in(request.get("tools")))


def openai_events(model, request):
    # Codex also asks for a title, in a conversation that has no shell.
    has_no_shell = "exec_command is not a function" in json.dumps(request)
    for kind in () if has_no_shell else ("function_call_output", "custom_tool_call_output"):
        for result in of_type(kind, request):
            model.results[result["call_id"]] = json.dumps(result["output"])
    call, command = (None, None) if has_no_shell else model.next_call()
    text = {"type": "output_text", "text": ANSWER, "annotations": []}
    item = {"type": "message", "id": "answer", "role": "assistant", "content": [text]}
    # Codex lists its tools once for a connection, and reaches its shell through JavaScript.
    if command and request.get("type") == "response.create":
        item = {"type": "custom_tool_call", "name": "exec", "id": call, "call_id": call}
        item["input"] = f"text((await tools.exec_command({json.dumps({'cmd': command})})).output)"
    elif command and offers("bash", request):
        item = {"type": "function_call", "name": "bash", "id": call, "call_id": call}
        item["arguments"] = json.dumps({"command": command, "description": "a step"})
    response = {"id": f"response-{len(model.bodies)}", "created_at": 0, "model": request["model"]}
    yield {"type": "response.created", "response": response}
    # Codex warms a connection up with a request that asks for nothing.
    if request.get("generate", True):
        place = {"output_index": 0, "item": item | {"status": "completed"}}
        yield {"type": "response.output_item.added"} | place
        if item["type"] == "message":
            yield {"type": "response.output_text.delta", "item_id": item["id"], "delta": ANSWER}
        yield {"type": "response.output_item.done"} | place
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def chat_events(model, request):
    for message in request["messages"]:
        if message["role"] == "tool":
            model.results[message["tool_call_id"]] = json.dumps(message["content"])
    call, command = model.next_call()
    delta, reason = {"role": "assistant", "content": ANSWER}, "stop"
    shells = [name for name in ("bash", "run_shell_command") if offers(name, request)]
    if command and shells:
        arguments = json.dumps(
            {"command": command, "description": "a step", "is_background": False}
        )
        function = {"name": shells[0], "arguments": arguments}
        calls = [{"index": 0, "id": call, "type": "function", "function": function}]
        delta, reason = {"role": "assistant", "tool_calls": calls}, "tool_calls"
    chunk = {
        "id": "chat",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": request["model"],
    }
    yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}


def anthropic_events(model, request):
    for result in of_type("tool_result", request["messages"]):
        model.results[result["tool_use_id"]] = json.dumps(result["content"])
    call, command = model.next_call()
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}
    reason = "end_turn"
    shells = [name for name in ("Bash", "bash") if offers(name, request)]
    if command and shells:
        block = {"type": "tool_use", "id": call, "name": shells[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
        reason = "tool_use"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"message-{len(model.bodies)}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": [], "usage": usage}
    yield {"type": "message_start", "message": message}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def gemini_events(model, request):
    for part in objects_in(request["contents"]):
        if result := part.get("functionResponse"):
            model.results[result["id"]] = json.dumps(result["response"])
    call, command = model.next_call()
    part = {"text": ANSWER}
    if command and offers("run_shell_command", request):
        part = {"functionCall": {"id": call, "name": "run_shell_command"}}
        part["functionCall"]["args"] = {"command": command}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def code_assist_events(model, request):
    return ({"response": event} for event in gemini_events(model, request["request"]))


DIALECTS = {
    "/responses": openai_events,
    "/chat/completions": chat_events,
    "/v1/messages": anthropic_events,
    "/v1internal:streamGenerateContent": code_assist_events,
    ":streamGenerateContent": gemini_events,
}


def by_ending(table, path):
    return next((value for ending, value in table.items() if path.endswith(ending)), None)


class Api(Web):
    def do_GET(self):
        self.model, path = self.server.model, urlsplit(self.path).path
        request = Request(self.command, self.headers["Host"], path, self.headers)
        self.model.requests.append(request)
        body = b"".join(self.pieces())
        self.model.bodies.append(body)
        dialect = by_ending(DIALECTS, path)
        if dialect:
            self.model.prompts.append(request)
        if dialect and self.headers["Upgrade"]:
            self.converse(dialect)
        elif dialect:
            self.stream(dialect(self.model, json.loads(body)))
        else:
            fixed = by_ending(FIXED_REPLIES, path)
            status = 404 if fixed is None else 200
            self.reply(json.dumps(fixed or {}).encode(), status, Content_Type="application/json")

    do_POST = do_PUT = do_DELETE = do_HEAD = do_GET

    def stream(self, events):
        text = ""
        for event in events:
            text += f"event: {event['type']}\n" if "type" in event else ""
            text += f"data: {json.dumps(event)}\n\n"
        self.reply(text.encode(), Content_Type="text/event-stream")

    def converse(self, dialect):
        """The same over a WebSocket, which is what Codex prefers."""
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest.digest()).decode())
        self.end_headers()
        self.close_connection = True
        for message in self.messages():
            self.model.bodies.append(message)
            for event in dialect(self.model, json.loads(message)):
                text = json.dumps(event).encode().ljust(126)  # so that one length format serves
                self.wfile.write(struct.pack("!BBH", 0x80 | TEXT_FRAME, 126, len(text)) + text)

    def messages(self):
        while (head := self.rfile.read(2)) and head[0] & 0xF != CLOSE_FRAME:
            size = head[1] & 0x7F
            if size >= 126:
                size = int.from_bytes(self.rfile.read(2 if size == 126 else 8), "big")
            mask, payload = self.rfile.read(4), self.rfile.read(size)
            if head[0] & 0xF == TEXT_FRAME:
                yield bytes(byte ^ mask[at % 4] for at, byte in enumerate(payload))


def certify(directory):
    def request(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}"]
        command = ["openssl", "req", "-x509", "-days", "2", *key, *files, *options]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)

    request("roots", "-addext", "keyUsage=keyCertSign")
    names = ",".join(f"DNS:{name}" for name in HOSTS)
    extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    request("api", "-CA", "roots.pem", "-CAkey", "roots.key", *extensions)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "api.pem", directory / "api.key")
    return context


class Model:
    """Only for a process that has a network namespace of its own."""

    def __init__(self, directory):
        self.roots = directory / "roots.pem"
        self.commands = []
        # What to do while the agent waits for the model, by the number of commands done.
        self.before_turn = {}
        # What each command printed, as the agent reported it.
        self.results = {}
        self.requests, self.prompts, self.bodies = [], [], []
        self.server = Server((ADDRESS, 443), Api, certify(directory))
        self.server.model = self
        serve_in_thread(self.server)

    def next_call(self):
        done = len(self.results)
        self.before_turn.pop(done, lambda: None)()
        return f"call_{done}", self.commands[done] if done < len(self.commands) else None

    def close(self):
        self.server.shutdown()
        self.server.server_close()
