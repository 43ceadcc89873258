// What the gateway is doing now, and what it has done since this tab began to watch.
import { get } from "./api.js";
import { Feed } from "./feed.js";

/** @import { Live } from "../types.js" */

export const historyLength = 120_000;
const longestGap = 15_000;

/** @type {Live[]} The oldest first. */
let samples = [];
let clockOffset = 0;

export const live = new Feed(async () => {
  /** @type {Live} */
  const sample = await get(["live"]);
  const time = Date.parse(sample.time);
  clockOffset = time - Date.now();
  // A line across the time that was missed would look like data.
  if (time - Date.parse(samples.at(-1)?.time ?? sample.time) > longestGap) samples = [];
  samples = [...samples.filter((old) => time - Date.parse(old.time) <= historyLength), sample];
  return { ...sample, samples };
}, 1000);

/** By the gateway's clock, which its records and windows follow. */
export const now = () => Date.now() + clockOffset;

export const mayChange = () => live.value?.may_change ?? false;

/** For wherever single records are shown. */
export const replicaCaveat = () =>
  live.value?.shared_store ? " Other replicas keep their own records." : "";

export function forgetLive() {
  live.stop();
  live.value = undefined;
  live.error = undefined;
  samples = [];
}
