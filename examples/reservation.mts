// Puts a tool that runs in this process under the gateway's limits.
// Run it with TOKENWEIR_URL (such as http://127.0.0.1:8080) and TOKENWEIR_KEY set.

type Answer = { id: string; used?: { cost_usd: string }; error?: { message: string } };

async function post(path: string, fields: object = {}): Promise<Answer> {
  const response = await fetch(`${process.env.TOKENWEIR_URL}/tokenweir/v1/reservations${path}`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.TOKENWEIR_KEY}`, "x-tokenweir-task": "crawl-1" },
    body: JSON.stringify(fields),
  });
  const answer = (await response.json()) as Answer;
  if (!response.ok) throw new Error(answer.error?.message);
  return answer;
}

const pages = ["a", "b", "c"];

// Reserve the worst case first. If this process dies, all of it stays charged when the lease ends.
const held = await post("", { tool: "crawl", tool_calls: 1, tool_units: 10, cost_usd: "0.10" });
let done = 0;
try {
  for (const page of pages) {
    console.log("crawled", page);
    done += 1;
    await post(`/${held.id}/extend`); // Renews the lease. Naming a larger total would reserve more.
  }
} finally {
  const settled = await post(`/${held.id}/settle`, { tool_units: done, cost_usd: (0.01 * done).toFixed(2) });
  console.log("charged", settled.used?.cost_usd);
}
