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
        choice = {"index": 0, "message": message, "finish_reason": self.reply.finish}
        return self._envelope("chat.completion", [choice], usage=self._usage())

    def opening(self):
        return [self._chunk({"role": "assistant", "content": ""})]

    def word(self, word):
        return self._chunk({"content": word})

    def closing(self):
        usage = _data(self._envelope("chat.completion.chunk", [], usage=self._usage()))
        wanted = (self.request.body.get("stream_options") or {}).get("include_usage")
        return [self._chunk({}, "stop"), *([usage] if wanted else []), b"data: [DONE]\n\n"]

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
        return self._response("completed", output=[item], usage=usage)

    def opening(self):
        return [
            _event("response.created", response=self._response("in_progress")),
            _event("response.output_item.added", output_index=0, item=self._item([])),
            self._in_part("response.content_part.added", part=self._part("")),
        ]

    def word(self, word):
        return self._in_part("response.output_text.delta", delta=word, logprobs=[])

    def closing(self):
        return [_event("response.completed", response=self.whole())]

    def broken(self):
        error = {"code": self.reply.stream_error, "message": "The stream broke."}
        return _event("response.failed", response=self._response("failed", error=error))

    def _response(self, status, **fields):
        head = {"id": "resp_1", "object": "response", "created_at": 1, "model": self.model}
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
        return self._message(content, "end_turn", self.reply.output_tokens)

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


class Embeddings(Dialect):
    def whole(self):
        tokens = self.reply.input_tokens
        return {
            "object": "list",
            "model": self.model,
            "data": [{"object": "embedding", "index": 0, "embedding": [0.6, 0.8]}],
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }
