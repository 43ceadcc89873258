// One request's story: what it asked for, how long it waited, what was held, its attempts, and its charge.
import { ApiError, get } from "../core/api.js";
import { h } from "../core/dom.js";
import { pageFeed } from "../core/feed.js";
import { count, duration, exactUsd, moment, percent, plural, words } from "../core/format.js";
import { replicaCaveat } from "../core/live.js";
import { limitText } from "../sections/limits.js";
import { causeText } from "../sections/refusals.js";
import { outcomeBadge, outcomeTone } from "../sections/requests.js";
import { page, panel, stat } from "../ui/panel.js";
import { code, facts, link, name, tenantLink } from "../ui/parts.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Tone } from "../ui/parts.js" */
/** @import { Records, UsageRecord } from "../types.js" */
/** @typedef {Awaited<ReturnType<typeof loadStory>>} Story */

/** @type {Record<string, string>} */
const bases = {
  none: "nothing was generated",
  reported: "as the upstream reported",
  estimated: "estimated, since the upstream reported no usage",
  declared: "as the caller declared",
  adjusted: "by an operator's correction",
  recovered: "in full, since the gateway died while it ran",
};

/** @param {string} id */
async function loadStory(id) {
  /** @type {Records} */
  const { records } = await get(["records"], { request_id: id });
  const [first] = records;
  if (!first)
    throw new ApiError(
      404,
      `No record has this id. The request may still be running, or have been rolled up.${replicaCaveat()}`,
    );
  const sum = (/** @type {"held_usd" | "cost_usd"} */ field) =>
    records.reduce((all, one) => all + Number(one[field]), 0);
  const last = records.findLast(({ outcome }) => outcome !== "adjusted") ?? first;
  return { records, first, last, held: sum("held_usd"), cost: sum("cost_usd") };
}

/**
 * @param {Tone} tone
 * @param {Child} title
 * @param {Child} text
 * @param {Child} [figure]
 */
const step = (tone, title, text, figure) =>
  h("li", tone, h("div", "ends", h("strong", {}, title), h("span", {}, figure)), h("p", {}, text));

/** @param {UsageRecord} record */
function arrival(record) {
  const { counted_input_tokens: input, requested_output_tokens: asked } = record;
  const sizes = [
    input > 0 && `${plural(input, "token")} of input`,
    asked && `asking for up to ${count(asked)} of output`,
  ];
  const size = sizes.filter(Boolean).join(", ");
  return step("plain", "Arrived", `${moment(record.time)} UTC${size && `, with ${size}`}.`);
}

/** @param {UsageRecord} record */
function hold({ held_usd, output_cap, requested_output_tokens: asked = 0, choices }) {
  const output = `${plural(output_cap, "token")} of output${choices > 1 ? ` for each of ${choices} choices` : ""}`;
  const clamp = asked > output_cap ? `, clamped from ${count(asked)}` : "";
  return step(
    "accent",
    "Held",
    output_cap ? `Its worst case: the input, and ${output}${clamp}.` : "Its worst case.",
    exactUsd(held_usd),
  );
}

/** @param {UsageRecord} record */
function attempt(record) {
  const { upstream, status, first_token_ms: firstToken, fallback_from, error_code, limit } = record;
  const text = [
    [name(record.tool ?? record.model), upstream && [" on ", name(upstream)]],
    fallback_from && [", standing in for ", name(fallback_from)],
    `. Status ${status}${error_code ? ` (${error_code})` : ""}`,
    firstToken !== undefined && `, first token after ${duration(firstToken)}`,
    ".",
    limit && [" Stopped by ", limitText(limit), "."],
  ];
  const title = `Attempt ${record.attempt}: ${words(record.outcome).toLowerCase()}`;
  return step(outcomeTone(record), title, text, `${duration(record.duration_ms)} after arrival`);
}

/** @param {UsageRecord} record */
function charge(record) {
  const { input_tokens, cached_input_tokens: cached, output_tokens, reasoning_tokens: reasoning } = record;
  const input = `${plural(input_tokens, "token")} in${cached ? ` (${count(cached)} cached)` : ""}`;
  const output = `${count(output_tokens)} out${reasoning ? ` (${count(reasoning)} reasoning)` : ""}`;
  const refund = Number(record.held_usd) - Number(record.cost_usd);
  const text = [
    `${words([input_tokens + output_tokens > 0 && `${input} and ${output}`, bases[record.basis]].filter(Boolean).join(", "))}.`,
    refund > 0 && record.attempt > 0 && ` The other ${exactUsd(refund)} went back.`,
    refund < 0 && record.attempt > 0 && ` That is ${exactUsd(-refund)} more than was held.`,
  ];
  return step(record.basis === "estimated" ? "warn" : "accent", "Charged", text, exactUsd(record.cost_usd));
}

/**
 * @param {UsageRecord} record
 * @returns {Child}
 */
function stepsOf(record) {
  const { outcome, error_code = "", limit, shadow_limit } = record;
  if (record.reuse)
    return step(
      "violet",
      "Answered with an earlier answer",
      `That saved ${exactUsd(record.saved_usd ?? 0)}.`,
    );
  if (outcome === "adjusted" || outcome === "recovered") return charge(record);
  if (outcome === "refused") {
    const text = [
      `Status ${record.status}, `,
      code(error_code),
      limit && [". The limit: ", limitText(limit)],
      ".",
    ];
    return step("bad", `Refused: ${causeText(error_code, limit).toLowerCase()}`, [
      text,
      " Nothing was held or charged.",
    ]);
  }
  if (record.attempt === 0 && !Number(record.held_usd))
    return step(outcomeTone(record), words(outcome), "It was never sent.");
  return [
    shadow_limit && step("violet", "A shadow limit would have refused it", limitText(shadow_limit)),
    hold(record),
    attempt(record),
    charge(record),
  ];
}

/** @param {Story} story */
function timeline({ records, first }) {
  // Each record has the sum of the waits so far.
  const steps = records.map((record, index) => {
    const waited = record.queue_ms - (records[index - 1]?.queue_ms ?? 0);
    return [
      waited > 0 && step("warn", "Waited", "In its tenant's queue, holding nothing.", duration(waited)),
      stepsOf(record),
    ];
  });
  return h("ol", "story", arrival(first), steps);
}

/** @param {Story} story */
function details({ last }) {
  const { tenant, task, parent_id } = last;
  return facts([
    ["Outcome", outcomeBadge(last)],
    ["Tenant", tenantLink(tenant)],
    ["Project", last.project && name(last.project)],
    ["Key", last.key && name(last.key)],
    ["User", last.user && name(last.user)],
    ["Model", last.model && name(last.model)],
    ["Tool", last.tool && name(last.tool)],
    ["Route", last.route && code(last.route)],
    ["Streamed", last.stream ? "Yes" : "No"],
    ["Task", tenant && task && link(["tasks", tenant, task], name(task))],
    ["Led to by", parent_id && link(["requests", parent_id], code(parent_id))],
  ]);
}

/** @param {string} id */
export function requestPage(id) {
  const feed = pageFeed(() => loadStory(id));
  return page(
    { title: name(id), above: link(["requests"], "Requests") },
    stat("Held", feed, ({ held }) => [exactUsd(held), "Before any work started"]),
    stat("Waited", feed, ({ last }) => [duration(last.queue_ms), `Of ${duration(last.duration_ms)} in all`]),
    stat("Attempts", feed, ({ last }) => [
      count(last.attempt),
      last.attempt ? "Each with a hold of its own" : "It was never sent",
    ]),
    stat("Charged", feed, ({ cost, held }) => [
      exactUsd(cost),
      held ? `${percent(cost / held)} of what was held` : "Nothing was held",
    ]),
    panel({ title: "What happened", span: 8 }, feed, timeline),
    panel({ title: "Details", span: 4 }, feed, details),
  );
}
