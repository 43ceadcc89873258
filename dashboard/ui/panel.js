// The frames that data is shown in. Each loads, fails and refreshes on its own.
import { isMissing, messageOf } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { pageSignal } from "../core/feed.js";
import { empty } from "./parts.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Feed } from "../core/feed.js" */

/** @param {unknown} error */
const failureTitle = (error) => (isMissing(error) ? "Not found" : "Could not load");

/** @param {unknown} error */
const failure = (error) =>
  empty(isMissing(error) ? "search" : "warning", failureTitle(error), messageOf(error));

/**
 * Keeps `element` showing the feed's latest value.
 * @template Value
 * @param {HTMLElement} element
 * @param {Feed<Value>} feed
 * @param {(value: Value) => Child} render
 * @param {(error: unknown) => Child} renderFailure For when there has never been a value.
 */
export function follow(element, feed, render, renderFailure = failure) {
  feed.listen(() => {
    const { value, error } = feed;
    element.ariaBusy = String(value === undefined && !error);
    element.classList.toggle("stale", value !== undefined && Boolean(error));
    element.title = error ? messageOf(error) : "";
    if (value !== undefined) patch(element, render(value));
    else patch(element, error ? renderFailure(error) : h("div", "skeleton"));
  }, pageSignal());
  return element;
}

/**
 * @template Value
 * @param {{title: string, note?: Child, tools?: Child, span?: number}} frame `span` is out of 12.
 * @param {Feed<Value>} feed
 * @param {(value: Value) => Child} render
 */
export function panel({ title, note, tools, span = 12 }, feed, render) {
  return h(
    "section",
    { class: "card", style: `--span: ${span}`, "aria-label": title },
    h("header", {}, h("div", {}, h("h2", {}, title), note && h("p", "card-note", note)), tools),
    follow(h("div", "card-body"), feed, render),
  );
}

/**
 * One figure, with a line under it.
 * @template Value
 * @param {string} label
 * @param {Feed<Value>} feed
 * @param {(value: Value) => [figure: Child, detail: Child]} render
 */
export function stat(label, feed, render) {
  const show = (/** @type {[Child, Child]} */ [figure, detail]) => [
    h("strong", {}, figure),
    h("p", {}, detail),
  ];
  const body = follow(
    h("div"),
    feed,
    (value) => show(render(value)),
    (error) => show(["–", failureTitle(error)]),
  );
  return h("section", { class: "card stat", "aria-label": label }, h("h2", {}, label), body);
}

/**
 * @param {{title: Child, note?: Child, above?: Child, tools?: Child}} heading
 * @param {Child[]} cards
 */
export function page({ title, note, above, tools }, ...cards) {
  const text = [
    above && h("div", "crumb", above),
    h("h1", { tabindex: "-1" }, title),
    note && h("p", {}, note),
  ];
  return [h("header", "page-head", h("div", {}, text), h("div", "actions", tools)), h("div", "grid", cards)];
}
