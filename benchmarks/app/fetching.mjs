// The Node app that the benchmarks call.

import { readFileSync } from "node:fs";

const ownPrompt = readFileSync(new URL("prompt.txt", import.meta.url), "utf8");

export async function answer({ question, prompt = ownPrompt, base = process.env.OPENAI_BASE_URL }) {
  const messages = [
    { role: "system", content: prompt },
    { role: "user", content: question },
  ];
  const response = await fetch(`${base}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o-mini-2024-07-18", messages }),
  });
  return (await response.json()).choices[0].message.content.replace(/<.*?>/g, "");
}

// Returns the median milliseconds of a request, sent directly and through the gateway in turn.
export async function latency({ question }) {
  const bases = { direct: process.env.DIRECT_ADDRESS, gateway: process.env.OPENAI_BASE_URL };
  const times = { direct: [], gateway: [] };
  for (let number = 0; number < 500; number++) {
    for (const [way, base] of Object.entries(bases)) {
      const start = performance.now();
      await answer({ question: `${number} ${question.repeat(30)}`, base });
      times[way].push(performance.now() - start);
    }
  }
  const median = (values) => values.sort((a, b) => a - b)[values.length / 2];
  return `medians ${median(times.direct)} ${median(times.gateway)}`;
}
