// Modal dialogs. Every change is made from one, so that a list which moves under the pointer does no harm.
import { messageOf } from "../core/api.js";
import { h } from "../core/dom.js";
import { pageSignal, refreshAll } from "../core/feed.js";

/** @import { Child } from "../core/dom.js" */

/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {string} [value]
 * @property {boolean} [required]
 * @property {[value: string, label: string][]} [choices]
 */

/**
 * @param {string} title
 * @param {Child} content
 */
function open(title, content) {
  const dialog = h("dialog", { "aria-label": title }, h("h2", {}, title), content);
  dialog.onclose = () => dialog.remove();
  pageSignal().addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {Field} field */
function input({ name, label, value, required, choices }) {
  const options = choices?.map(([choice, text]) => Object.assign(h("option", {}, text), { value: choice }));
  const control = options
    ? h("select", { name }, options)
    : h("input", { name, value, required, autocomplete: "off" });
  return h(
    "label",
    "field",
    h("span", {}, label, !required && !choices && h("small", {}, "optional")),
    control,
  );
}

/**
 * Asks, and stays open with the gateway's reason if `perform` fails.
 * @param {{title: string, text?: Child, fields?: Field[], verb: string, danger?: boolean}} question
 * @param {(values: Record<string, string | undefined>) => Promise<unknown>} perform Empty fields are left out.
 */
export function ask({ title, text, fields = [], verb, danger }, perform) {
  const fault = h("p", { class: "fault", role: "alert" });
  const submit = h("button", `button ${danger ? "destructive" : "primary"}`, verb);
  const cancel = h("button", { type: "button", class: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h(
    "form",
    {},
    h("div", "muted", text),
    fields.map(input),
    fault,
    h("div", "actions", cancel, submit),
  );
  const dialog = open(title, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const entries = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    submit.disabled = true;
    try {
      await perform(Object.fromEntries(entries.filter(([, value]) => value)));
      dialog.close();
    } catch (error) {
      fault.textContent = messageOf(error);
      submit.disabled = false;
    }
    refreshAll();
  };
}

/** @param {string} secret */
export function showSecret(secret) {
  const box = h("input", { class: "secret", readonly: true, value: secret, "aria-label": "Secret" });
  const copy = h("button", { type: "button", class: "button" }, "Copy");
  copy.onclick = async () => {
    box.select();
    // There is no clipboard for a page that came over plain HTTP from another machine.
    copy.textContent = await Promise.resolve()
      .then(() => navigator.clipboard.writeText(secret))
      .then(
        () => "Copied",
        () => "Selected: copy it now",
      );
  };
  const done = h(
    "button",
    { type: "button", class: "button primary", onclick: () => dialog.close() },
    "Done",
  );
  const advice = h("p", "muted", "The gateway keeps only its hash, so it cannot be shown again.");
  const dialog = open("Copy the secret now", h("div", {}, advice, box, h("div", "actions", copy, done)));
  box.select();
}
