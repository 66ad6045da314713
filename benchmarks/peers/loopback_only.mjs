// With telemetry switched off, promptfoo still reports that it is off. This keeps that at home.

const plainFetch = globalThis.fetch;
globalThis.fetch = async (input, init) => {
  if (new URL(input.url ?? input).hostname === "127.0.0.1") return plainFetch(input, init);
  return new Response(null, { status: 204 });
};
