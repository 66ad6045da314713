// The result objects of agent frameworks, in the shapes that worker/frameworks.py gives Python's.
//
// They are known by their members, since a bundler may rename their classes.

const VOLATILE = ["id", "call_id", "tool_use_id", "index", "signature", "encrypted_content", "extras"];

const isInstance = (value) => ![Object.prototype, null].includes(Object.getPrototypeOf(value));
const has = (value, ...names) =>
  typeof value === "object" && value !== null && names.every((name) => name in value);
const isAgentsRun = (value) => has(value, "finalOutput", "lastAgent", "newItems");
const isLangChainMessage = (value) => value.lc_namespace?.[1] === "messages" && "content" in value;

// Let a streamed run end. Return its result, or a stream of its text.
export async function finished(value) {
  if (isAgentsRun(value) && value[Symbol.asyncIterator]) {
    for await (const _ of value);
    await value.completed;
    return agentsRun(value);
  }
  // The AI SDK's `textStream` leaves errors out, so a failed request would be an empty answer.
  if (has(value, "textStream", "fullStream")) return textOf(value.fullStream);
  return value?.textStream?.[Symbol.asyncIterator] ? value.textStream : value;
}

async function* textOf(parts) {
  let [earlierSteps, step] = ["", ""];
  for await (const part of parts) {
    if (part.type === "error") throw part.error;
    if (part.type === "abort") throw new Error("the stream was aborted");
    if (part.type === "text-delta") step += part.text ?? part.textDelta ?? part.delta;
    if (part.type === "start-step") [earlierSteps, step] = [earlierSteps + step, ""];
    if (part.type === "reset-step") step = "";
  }
  yield earlierSteps + step;
}

// Return a framework's object as data. Anything else gives undefined.
export function frameworkData(value) {
  if (!isInstance(value) || Array.isArray(value)) return undefined;
  if (isLangChainMessage(value)) return langChainMessage(value);
  if (isAgentsRun(value)) return agentsRun(value);
  // What the AI SDK's `generateText` returns. Its text is a getter, which JSON would leave out.
  if (has(value, "steps", "text", "finishReason")) return { ...value, text: value.text };
}

function agentsRun(run) {
  return {
    final_output: run.finalOutput ?? null,
    last_agent: { name: run.lastAgent?.name ?? null },
    interruptions: (run.interruptions ?? []).map((each) => ({ tool_name: each.rawItem?.name })),
  };
}

function langChainMessage(message) {
  const type = message.type ?? message.getType?.() ?? message._getType();
  const isText = typeof message.content === "string";
  const content = isText ? message.content : message.content.map(withoutIds);
  return {
    type,
    role: message.role,
    name: message.name ?? null,
    ...(type === "tool" && {
      status: message.status ?? "success",
      artifact: message.artifact ?? null,
    }),
    content,
    text: isText ? content : content.map(textOfBlock).join(""),
    tool_calls: (message.tool_calls ?? []).map(({ name, args }) => ({ name, args })),
  };
}

function withoutIds(block) {
  if (typeof block === "string") return block;
  return Object.fromEntries(Object.entries(block).filter(([key]) => !VOLATILE.includes(key)));
}

function textOfBlock(block) {
  if (typeof block === "string") return block;
  return block.type === "text" ? (block.text ?? "") : "";
}
