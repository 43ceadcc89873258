// Limits, by name and by how full they are.
import { h } from "../core/dom.js";
import { forecast } from "../core/forecast.js";
import { capUsd, compact, date, day, percent, roughly, usd, words } from "../core/format.js";
import { now } from "../core/live.js";
import { badge, bar, muted, name, tenantLink, toneOf } from "../ui/parts.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Cap, LimitName } from "../types.js" */
/** @typedef {"owner" | "meter"} Lead Which of the two tells a list's limits apart. */

/** @type {Record<string, string>} */
const calendarPeriods = { day: "Daily", week: "Weekly", month: "Monthly", total: "Lifetime" };

/** @type {Record<string, string>} */
const shortPeriods = { s: "second", min: "minute", hour: "hour" };

/**
 * @param {string} text As in records: "tenant:acme:spend/day@model". The name may hold colons.
 * @returns {LimitName}
 */
export function parseLimit(text) {
  const match = /^([a-z_]+):(.*?):([a-z_]+)(?:\/([a-z]+))?(?:@(.*))?$/s.exec(text);
  const [, scope = "", owner = text, meter = "", period, model] = match ?? [];
  return { scope, name: owner, meter, period, model };
}

/** @param {LimitName} limit */
function meterText({ meter, period, model }) {
  const [adjective, unit] = [calendarPeriods[period ?? ""], shortPeriods[period ?? ""]];
  const what = words(
    [adjective, meter.replace("kv_", "KV_"), unit && `per ${unit}`].filter(Boolean).join(" "),
  );
  return model ? [what, " on ", name(model)] : what;
}

/**
 * @param {LimitName} limit
 * @returns {Child}
 */
function ownerText(limit) {
  if (limit.scope === "global") return "Whole platform";
  if (limit.scope === "tenant" && limit.name) return tenantLink(limit.name);
  return [muted(`${limit.scope === "ip" ? "Address" : words(limit.scope)} `), name(limit.name)];
}

/** @param {string} text */
export function limitText(text) {
  const limit = parseLimit(text);
  return [ownerText(limit), muted(" · "), meterText(limit)];
}

/** @param {number} time */
export const soon = (time) =>
  time - now() < 2 * day ? `in ${roughly(Math.max(0, time - now()))}` : `on ${date(time)}`;

/**
 * @param {Cap} cap
 * @param {number} since When the gateway began to count.
 * @returns {Child}
 */
function outlook(cap, since) {
  if (cap.shape === "bucket") return "Refills continuously";
  if (cap.shape === "gauge") return "In use now";
  if (!cap.resets_at) return "Never resets";
  const end = Date.parse(cap.resets_at);
  const [used, limit] = [Number(cap.used), Number(cap.limit)];
  if (used >= limit) return h("span", "bad ink", `Spent · resets ${soon(end)}`);
  const from = Math.max(since, Date.parse(cap.starts_at ?? ""));
  const ahead = cap.starts_at && forecast({ used, from, now: now(), end, cap: limit });
  if (!ahead) return `Resets ${soon(end)}`;
  if (ahead.runsOutAt) return h("span", "warn ink", `Runs out ${soon(ahead.runsOutAt)}`);
  return `On pace for ${percent(ahead.total / limit)}`;
}

/**
 * @param {Cap} cap
 * @param {number} since
 * @param {Lead} lead
 */
function capRow(cap, since, lead) {
  const [limit, held] = [Number(cap.limit), Number(cap.held)];
  // What a bucket lacks includes what is held.
  const used = cap.shape === "gauge" ? held : Number(cap.used);
  const pending = cap.shape === "bucket" || cap.shape === "gauge" ? 0 : held;
  const share = limit > 0 ? used / limit : 1;
  const [amount, ceiling] = cap.meter === "spend" ? [usd, capUsd] : [compact, compact];
  const tone = cap.mode === "shadow" ? "plain" : toneOf(share);
  const [title, subtitle] = lead === "owner" ? [ownerText, meterText] : [meterText, ownerText];
  const heading = h("span", "badges", h("strong", {}, title(cap)), cap.mode === "shadow" && badge("Shadow"));
  return h(
    "li",
    {},
    h("div", "ends", heading, h("span", {}, amount(used), muted(` of ${ceiling(limit)}`))),
    bar({ share, tone }, { share: pending / limit, tone, faint: true }),
    h("small", "ends", h("span", {}, subtitle(cap)), h("span", {}, outlook(cap, since))),
  );
}

/**
 * @param {Cap[]} caps
 * @param {number} since
 * @param {Lead} lead
 */
export const capRows = (caps, since, lead) =>
  h(
    "ul",
    "rows",
    caps.map((cap) => capRow(cap, since, lead)),
  );
