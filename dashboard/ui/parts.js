// Small pieces that every page uses.
import { addressOf } from "../core/address.js";
import { h } from "../core/dom.js";
import { iso, moment, percent, roughly, visible } from "../core/format.js";
import { mayChange, now } from "../core/live.js";
import { icon } from "./icons.js";

/** @import { Child } from "../core/dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"accent" | "good" | "warn" | "bad" | "plain" | "violet"} Tone */

/** @param {Child} content */
export const muted = (content) => h("span", "muted", content);

export const nothing = () => h("span", "faint", "–");

/** @param {string | null | undefined} text Chosen by a user, so it may be long or run from right to left. */
export const name = (text) =>
  text ? h("bdi", { class: "name", title: visible(text) }, visible(text)) : nothing();

/** @param {string} text */
export const code = (text) => h("code", {}, name(text));

/**
 * @param {string[]} parts
 * @param {Child} content
 */
export const link = (parts, content) => h("a", { href: addressOf(parts) }, content);

/** @param {string | undefined} tenant */
export const tenantLink = (tenant) => (tenant ? link(["tenants", tenant], name(tenant)) : muted("No tenant"));

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone = "plain") => h("span", `badge ${tone}`, text);

/**
 * @param {Child} main
 * @param {Child} detail
 */
export const stacked = (main, detail) => h("div", "stacked", h("div", {}, main), h("small", {}, detail));

/** @param {string} time */
export function when(time) {
  const age = now() - Date.parse(time);
  const text = age < -1000 ? `in ${roughly(-age)}` : `${roughly(Math.max(0, age))} ago`;
  return h("time", { datetime: iso(Date.parse(time)), title: `${moment(time)} UTC` }, text);
}

/**
 * A bar of segments, laid end to end.
 * @param {{share: number, tone: Tone, faint?: boolean}[]} segments
 */
export function bar(...segments) {
  const fills = segments.map(({ share, tone, faint }) => {
    const style = `width: ${Math.min(1, Math.max(0, share || 0)) * 100}%`;
    return h("i", { class: `${tone}${faint ? " pending" : ""}`, style, hidden: !(share > 0) });
  });
  return h("div", { class: "bar", role: "img", "aria-label": percent(segments[0]?.share || 0) }, fills);
}

/**
 * @param {number} share How full something is.
 * @returns {Tone}
 */
export function toneOf(share) {
  if (share >= 0.95) return "bad";
  return share >= 0.8 ? "warn" : "accent";
}

/**
 * @param {IconName} picture
 * @param {string} title
 * @param {Child} [advice]
 */
export const empty = (picture, title, advice) =>
  h("div", "empty", icon(picture), h("strong", {}, title), advice && h("p", {}, advice));

/** @param {{label: string, tone: Tone, dashed?: boolean}[]} entries */
export const legend = (entries) =>
  h(
    "ul",
    "legend",
    entries.map(({ label, tone, dashed }) => h("li", {}, h("i", `${tone}${dashed ? " dashed" : ""}`), label)),
  );

/** @param {[string, Child][]} entries Those without a value are left out. */
export const facts = (entries) =>
  h(
    "dl",
    "facts",
    entries.map(([term, value]) => value && h("div", {}, h("dt", {}, term), h("dd", {}, value))),
  );

/**
 * A button that changes something, which the read-only token cannot press.
 * @param {string} label
 * @param {() => void} onclick
 * @param {"" | "primary" | "danger"} kind
 */
export function action(label, onclick, kind = "") {
  const title = mayChange() ? undefined : "This token is read-only.";
  return h(
    "button",
    { type: "button", class: `button ${kind}`, disabled: !mayChange(), title, onclick },
    label,
  );
}

/** @param {Child[]} buttons */
export const actions = (...buttons) => h("div", "actions", buttons);
