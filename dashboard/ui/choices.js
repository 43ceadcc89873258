// Controls whose state is in the address, so that every view has a link.
import { here, hereWith } from "../core/address.js";
import { h } from "../core/dom.js";
import { ranges } from "../core/usage.js";
import { icon } from "./icons.js";

/**
 * @param {string} parameter
 * @param {{id: string, label: string}[]} options The default's id is empty.
 */
export function choices(parameter, options) {
  const chosen = options.find(({ id }) => id === here().query[parameter]) ?? options[0];
  const links = options.map((option) => {
    const href = hereWith({ [parameter]: option.id, after: "" });
    return h(
      "a",
      { href, id: `${parameter}-${option.id}`, "aria-current": option === chosen && "true" },
      option.label,
    );
  });
  return h("div", { class: "choices", role: "group", "aria-label": parameter }, links);
}

export const rangeChoices = () => choices("range", ranges);

/**
 * @param {string} label
 * @param {(text: string) => void} submit
 * @param {{id: string, value?: string, shortcut?: string}} details
 */
export function searchBox(label, submit, { id, value, shortcut }) {
  const box = h("input", {
    id,
    value,
    type: "search",
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
  });
  const form = h("form", "search", icon("search"), box, shortcut && h("kbd", {}, shortcut));
  form.onsubmit = (event) => {
    event.preventDefault();
    submit(box.value.trim());
  };
  return form;
}

/**
 * @param {string} parameter
 * @param {string} label
 */
export const filterBox = (parameter, label) =>
  searchBox(label, (text) => location.assign(hereWith({ [parameter]: text, after: "" })), {
    id: `filter-${parameter}`,
    value: here().query[parameter],
  });

/**
 * @param {string | number | null} next
 * @param {string} [total]
 */
export function pager(next, total) {
  const first =
    here().query.after && h("a", { class: "button", href: hereWith({ after: "" }) }, "First page");
  const onward = next !== null && h("a", { class: "button", href: hereWith({ after: next }) }, "Next page");
  return (
    (total || first || onward) &&
    h("div", "footnote ends", h("span", {}, total), h("div", "actions", first, onward))
  );
}

/** @param {string} href */
export const seeAll = (href) => h("a", { class: "more", href }, "View all");
