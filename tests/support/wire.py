"""The providers' wire formats, as the scripted server writes them."""

import json
import re


def text_of(body):
    return "\n".join(_texts([body.get(k) for k in ("system", "instructions", "messages", "input")]))


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        yield from _texts([value.get("content"), value.get("text")])


def dialect(path):
    last = path.partition("?")[0].rpartition("/")[2]
    if last.endswith("enerateContent"):
        return Gemini
    return {"responses": Responses, "messages": Messages, "embeddings": Embeddings}.get(last, Chat)


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def _data(document):
    return f"data: {json.dumps(document)}\n\n".encode()


class Dialect:
    def __init__(self, request, reply):
        self.request = request
        self.reply = reply
        self.model = reply.model or request.model
        self.words = re.findall(r"\S+\s*|\s+", reply.text)
        self.calls = [(f"call_{request.number}_{n}", *x) for n, x in enumerate(reply.tool_calls)]

    def error(self):
        usual = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}
        kind = "server_error" if self.reply.status >= 500 else "invalid_request_error"
        code = self.reply.code or usual.get(self.reply.status)
        return {"error": {"message": self.reply.text, "type": kind, "param": None, "code": code}}

    def stream(self):
        ending = [self.broken()] if self.reply.stream_error else self.closing()
        return [*self.opening(), *map(self.word, self.words), *ending]


class Chat(Dialect):
    def whole(self):
        message = {"role": "assistant", "content": self.reply.text}
        if self.calls:
            message["tool_calls"] = [self._call(id, x, json.dumps(y)) for id, x, y in self.calls]
        choice = {"index": 0, "message": message, "finish_reason": self.reply.finish}
        return self._envelope("chat.completion", [choice], usage=self._usage())

    def opening(self):
        return [self._chunk({"role": "assistant", "content": ""})]

    def word(self, word):
        return self._chunk({"content": word})

    def closing(self):
        usage = _data(self._envelope("chat.completion.chunk", [], usage=self._usage()))
        wanted = (self.request.body.get("stream_options") or {}).get("include_usage")
        calls = [
            self._chunk({"tool_calls": [{"index": n, **piece}]})
            for n, (id, name, arguments) in enumerate(self.calls)
            for piece in (
                self._call(id, name, ""),
                *({"function": {"arguments": letter}} for letter in json.dumps(arguments)),
            )
        ]
        return [*calls, self._chunk({}, "stop"), *([usage] if wanted else []), b"data: [DONE]\n\n"]

    def _call(self, id, name, arguments):
        return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}

    def broken(self):
        return _data({"error": {"message": "The stream broke.", "type": self.reply.stream_error}})

    def _chunk(self, delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return _data(self._envelope("chat.completion.chunk", [choice], usage=None))

    def _envelope(self, kind, choices, usage):
        head = {"id": "chatcmpl-1", "object": kind, "created": 1, "model": self.model}
        return {**head, "choices": choices, "usage": usage}

    def _usage(self):
        return {
            "prompt_tokens": self.reply.input_tokens,
            "completion_tokens": self.reply.output_tokens,
            "total_tokens": self.reply.input_tokens + self.reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": self.reply.cached_tokens},
        }


class Responses(Dialect):
    def whole(self):
        usage = {
            "input_tokens": self.reply.input_tokens,
            "input_tokens_details": {"cached_tokens": self.reply.cached_tokens},
            "output_tokens": self.reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": self.reply.input_tokens + self.reply.output_tokens,
        }
        item = self._item([self._part(self.reply.text)])
        return self._response("completed", output=self._calls() or [item], usage=usage)

    def _calls(self):
        head = {"type": "function_call", "status": "completed"}
        return [
            {**head, "id": f"fc_{id}", "call_id": id, "name": name, "arguments": json.dumps(given)}
            for id, name, given in self.calls
        ]

    def opening(self):
        return [
            _event("response.created", response=self._response("in_progress")),
            _event("response.output_item.added", output_index=0, item=self._item([])),
            self._in_part("response.content_part.added", part=self._part("")),
        ]

    def word(self, word):
        return self._in_part("response.output_text.delta", delta=word, logprobs=[])

    def closing(self):
        calls = [
            _event(f"response.output_item.{state}", output_index=n, item=item)
            for n, item in enumerate(self._calls(), 1)
            for state in ("added", "done")
        ]
        return [*calls, _event("response.completed", response=self.whole())]

    def broken(self):
        error = {"code": self.reply.stream_error, "message": "The stream broke."}
        return _event("response.failed", response=self._response("failed", error=error))

    def _response(self, status, **fields):
        head = {
            "id": f"resp_{self.request.number + 1}",
            "object": "response",
            "created_at": 1,
            "model": self.model,
        }
        return {**head, "status": status, "output": [], "error": None, "usage": None, **fields}

    def _item(self, content):
        head = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed"}
        return {**head, "content": content}

    def _part(self, text):
        return {"type": "output_text", "text": text, "annotations": []}

    def _in_part(self, kind, **fields):
        return _event(kind, item_id="msg_1", output_index=0, content_index=0, **fields)


class Messages(Dialect):
    def error(self):
        usual = {
            401: "authentication_error",
            404: "not_found_error",
            429: "rate_limit_error",
            529: "overloaded_error",
        }
        other = "api_error" if self.reply.status >= 500 else "invalid_request_error"
        kind = self.reply.code or usual.get(self.reply.status, other)
        return {"type": "error", "error": {"type": kind, "message": self.reply.text}}

    def whole(self):
        content = [{"type": "text", "text": self.reply.text}]
        calls = [self._call(*call) for call in self.calls]
        return self._message(calls or content, "end_turn", self.reply.output_tokens)

    def _call(self, id, name, arguments):
        return {"type": "tool_use", "id": id, "name": name, "input": arguments}

    def _streamed_calls(self):
        for n, (id, name, arguments) in enumerate(self.calls, 1):
            yield _event("content_block_start", index=n, content_block=self._call(id, name, {}))
            for letter in json.dumps(arguments):
                delta = {"type": "input_json_delta", "partial_json": letter}
                yield _event("content_block_delta", index=n, delta=delta)
            yield _event("content_block_stop", index=n)

    def opening(self):
        return [
            _event("message_start", message=self._message([], None, output_tokens=1)),
            _event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        ]

    def word(self, word):
        return _event("content_block_delta", index=0, delta={"type": "text_delta", "text": word})

    def closing(self):
        usage = {"output_tokens": self.reply.output_tokens}
        return [
            _event("content_block_stop", index=0),
            *self._streamed_calls(),
            _event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage),
            _event("message_stop"),
        ]

    def broken(self):
        error = {"type": self.reply.stream_error, "message": "The stream broke."}
        return _event("error", error=error)

    def _message(self, content, stop_reason, output_tokens):
        usage = {
            "input_tokens": self.reply.input_tokens - self.reply.cached_tokens,
            "cache_read_input_tokens": self.reply.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": output_tokens,
        }
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": self.model}
        return {**head, "content": content, "stop_reason": stop_reason, "usage": usage}


class Gemini(Dialect):
    def whole(self):
        calls = [{"functionCall": {"name": name, "args": given}} for _, name, given in self.calls]
        content = {"role": "model", "parts": calls or [{"text": self.reply.text}]}
        usage = {"promptTokenCount": self.reply.input_tokens}
        usage["candidatesTokenCount"] = self.reply.output_tokens
        return {
            "candidates": [{"content": content, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }

    def stream(self):
        return [_data(self.whole())]


class Embeddings(Dialect):
    def whole(self):
        tokens = self.reply.input_tokens
        return {
            "object": "list",
            "model": self.model,
            "data": [{"object": "embedding", "index": 0, "embedding": [0.6, 0.8]}],
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }
