import { h } from "../core/dom.js";

/** @import { Child } from "../core/dom.js" */

/**
 * A column's kind: `number` is set to the right, and `wide` takes the spare room.
 * @template Row
 * @typedef {[heading: string, cell: (row: Row) => Child, kind?: "number" | "wide"]} Column
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(Column<Row> | false)[]} columns
 * @param {Child} whenEmpty
 */
export function table(rows, columns, whenEmpty) {
  if (rows.length === 0) return whenEmpty;
  const shown = columns.filter((column) => column !== false);
  const headings = shown.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading));
  const cellsOf = (/** @type {Row} */ row) =>
    shown.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
  const body = rows.map((row) => h("tr", {}, cellsOf(row)));
  return h("div", "table", h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body)));
}

/** @param {Child} text Under a table: what it leaves out, or how to read it. */
export const footnote = (text) => h("p", "footnote", text);
