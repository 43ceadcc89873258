// Past usage: over time, and by who or what.
import { pageFeed } from "../core/feed.js";
import {
  axisUsd,
  clock,
  compact,
  count,
  date,
  day,
  hour,
  percent,
  plural,
  usd,
  words,
} from "../core/format.js";
import { startOfLast, top, usage } from "../core/usage.js";
import { chart } from "../ui/chart.js";
import { panel, stat } from "../ui/panel.js";
import { bar, empty, legend, name, nothing, tenantLink } from "../ui/parts.js";
import { footnote, table } from "../ui/table.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Feed } from "../core/feed.js" */
/** @import { Range } from "../core/usage.js" */
/** @import { Tone } from "../ui/parts.js" */
/** @import { Dimension, Group, Totals, Usage } from "../types.js" */
/** @typedef {[label: string, tone: Tone, field: keyof Totals]} Measure */

/** @type {Measure} */
export const admitted = ["Admitted", "accent", "requests"];
/** @type {Measure} */
export const refused = ["Refused", "bad", "refused"];
/** @type {Measure} */
export const spent = ["Spent", "accent", "cost_usd"];

/** @param {Range} range */
export const during = (range) => (range.days === 1 ? "today" : `in the last ${range.days} days`);

/** @param {Range} range */
const bucketOf = (range) => (range.days === 1 ? "hour" : "day");

/**
 * @param {Range} range
 * @param {string} [tenant]
 */
export const historyFeed = (range, tenant) =>
  pageFeed(() => usage(range, { tenant, group_by: bucketOf(range) }));

/**
 * @param {Feed<Usage>} feed
 * @param {Range} range
 */
export const requestStats = (feed, range) => [
  stat(`Admitted ${during(range)}`, feed, (totals) => [
    count(totals.requests),
    `${compact(totals.input_tokens)} tokens in, ${compact(totals.output_tokens)} out`,
  ]),
  stat(`Refused ${during(range)}`, feed, (totals) => {
    const all = totals.refused + totals.requests;
    return [
      count(totals.refused),
      all ? `${percent(totals.refused / all)} of ${plural(all, "request")}` : "No requests yet",
    ];
  }),
];

/**
 * @param {{title: string, span?: number}} frame
 * @param {Feed<Usage>} feed From historyFeed.
 * @param {Range} range
 * @param {Measure[]} measures
 */
export function historyPanel(frame, feed, range, measures) {
  const bucket = bucketOf(range);
  const [width, label] = bucket === "hour" ? [hour, clock] : [day, date];
  const tools = measures.length > 1 && legend(measures.map(([text, tone]) => ({ label: text, tone })));
  return panel({ ...frame, note: `By the ${bucket}, in UTC`, tools }, feed, (report) => {
    if (measures.every(([, , field]) => Number(report[field]) === 0))
      return empty("traffic", `None ${during(range)}`);
    const start = startOfLast(range.days);
    const groups = new Map(report.groups.map((group) => [Date.parse(group[bucket]), group]));
    const times = Array.from({ length: (range.days * day) / width }, (_, index) => start + index * width);
    const y = measures.includes(spent)
      ? { tick: axisUsd, value: usd }
      : { tick: compact, value: count, whole: true };
    return chart({
      summary: measures.map(([text, , field]) => `${text}: ${y.value(Number(report[field]))}`).join(", "),
      stacked: true,
      series: measures.map(([text, tone, field]) => {
        const points = times.map((x) => ({ x, y: Number(groups.get(x)?.[field] ?? 0) }));
        return { label: text, tone, look: "bars", points };
      }),
      x: {
        min: start - width / 2,
        max: start + range.days * day - width / 2,
        step: width,
        tick: label,
        title: label,
      },
      y,
    });
  });
}

/**
 * The ten that spent most.
 * @param {{title: string, span?: number, tools?: Child}} frame
 * @param {Range} range
 * @param {Dimension} dimension
 * @param {string} [tenant]
 */
export function spendersPanel(frame, range, dimension, tenant) {
  const feed = pageFeed(() => top(range, dimension, { tenant }), 10_000);
  const isWide = (frame.span ?? 12) > 6;
  const who = (/** @type {Group} */ group) => (dimension === "tenant" ? tenantLink : name)(group[dimension]);
  return panel({ ...frame, note: `By spend ${during(range)}` }, feed, ({ groups, truncated, cost_usd }) => [
    table(
      groups,
      [
        [words(dimension), who],
        [
          "Share",
          (group) => bar({ share: Number(group.cost_usd) / Number(cost_usd), tone: "accent" }),
          "wide",
        ],
        ["Spend", (group) => usd(group.cost_usd), "number"],
        ["Admitted", (group) => count(group.requests), "number"],
        ["Refused", (group) => (group.refused ? count(group.refused) : nothing()), "number"],
        isWide && ["Tokens in", (group) => compact(group.input_tokens), "number"],
        isWide && ["Tokens out", (group) => compact(group.output_tokens), "number"],
      ],
      empty("spend", `No ${dimension} has usage ${during(range)}`),
    ),
    truncated && footnote(`The top ${groups.length}. "tokenweir usage" lists them all.`),
  ]);
}
