// The Node app that the benchmarks call.

import { readFileSync } from "node:fs";

const ownPrompt = readFileSync(new URL("prompt.txt", import.meta.url), "utf8");

export async function answer({ question, prompt = ownPrompt }) {
  const messages = [
    { role: "system", content: prompt },
    { role: "user", content: question },
  ];
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o-mini-2024-07-18", messages }),
  });
  return (await response.json()).choices[0].message.content.replace(/<.*?>/g, "");
}

// Returns the median milliseconds of a request.
export async function latency({ question }) {
  const times = [];
  for (let number = 0; number < 500; number++) {
    const start = performance.now();
    await answer({ question: `${number} ${question.repeat(30)}` });
    times.push(performance.now() - start);
  }
  return `median ${times.sort((a, b) => a - b)[times.length / 2]}`;
}
