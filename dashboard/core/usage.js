// Questions about past usage.
import { here } from "./address.js";
import { get } from "./api.js";
import { day, iso } from "./format.js";
import { now } from "./live.js";

/** @import { Query } from "./api.js" */
/** @import { Dimension, Records, Usage } from "../types.js" */

/** @typedef {{id: string, label: string, days: number}} Range Whole UTC days, which are quick to add up. */

/** @type {Range} */
export const today = { id: "", label: "Today", days: 1 };
export const ranges = [
  today,
  { id: "7d", label: "7 days", days: 7 },
  { id: "30d", label: "30 days", days: 30 },
];

export const chosenRange = () => ranges.find(({ id }) => id === here().query.range) ?? today;

/** @param {number} days Today is the last of them. */
export const startOfLast = (days) => (Math.floor(now() / day) + 1 - days) * day;

/**
 * @param {Range} range
 * @param {Query} query
 * @returns {Promise<Usage>}
 */
export const usage = (range, query) => get(["usage"], { from: iso(startOfLast(range.days)), ...query });

/**
 * @param {Range} range
 * @param {Dimension} dimension
 * @param {Query} query
 */
export const top = (range, dimension, query = {}) =>
  usage(range, { group_by: dimension, having: dimension, sort: "cost_usd", limit: 10, ...query });

/**
 * @param {Query} query
 * @returns {Promise<Records>}
 */
export const newestRecords = (query) => get(["records"], { order: "newest", ...query });

/** When a new gateway began to count. Zero if that is unknown, or if spend was brought in from before it. */
export async function countingSince() {
  /** @type {Usage} */
  const { groups, adjusted_usd } = await get(["usage"], {
    from: iso(startOfLast(33)),
    group_by: "day",
    limit: 1,
  });
  return groups[0] && Number(adjusted_usd) === 0 ? Date.parse(groups[0].first_at) : 0;
}
