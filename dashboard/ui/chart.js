// Charts over time, drawn by Chart.js in the theme's colours.
import { Widget } from "../core/dom.js";

/** @import { Chart as ChartJs, ChartConfiguration, ChartDataset } from "chart.js" */
/** @import { Tone } from "./parts.js" */

/**
 * @typedef {object} Series
 * @property {string} label
 * @property {Tone} tone
 * @property {"area" | "projection" | "rule" | "bars"} look
 * @property {{x: number, y: number}[]} points
 *
 * @typedef {object} Plot
 * @property {string} summary For those who cannot see it.
 * @property {Series[]} series
 * @property {boolean} [stacked] Whether each series stands on the one before it.
 * @property {{min: number, max: number, step: number, tick: (x: number) => string, title: (x: number) => string}} x
 * @property {{tick: (y: number) => string, value: (y: number) => string, whole?: boolean}} y
 */

class ChartWidget extends Widget {
  /** @type {Plot | undefined} */
  plot;
  /** @type {ChartJs<"line" | "bar"> | undefined} */
  #chart;
  #canvas = document.createElement("canvas");

  connectedCallback() {
    this.#canvas.role = "img";
    this.append(this.#canvas);
    this.draw();
  }

  disconnectedCallback() {
    this.#chart?.destroy();
    this.#chart = undefined;
  }

  /** @param {this} next */
  take(next) {
    this.plot = next.plot;
    this.draw();
  }

  draw() {
    if (!this.plot || !this.isConnected) return;
    this.#canvas.ariaLabel = this.plot.summary;
    Chart.defaults.font.family = getComputedStyle(this).fontFamily;
    const { series, stacked } = this.plot;
    const datasets = series.map((one, index) => this.#dataset(one, stacked && index > 0 ? "-1" : "origin"));
    const options = this.#options(this.plot);
    if (!this.#chart) {
      this.#chart = new Chart(this.#canvas, { type: "line", data: { datasets }, options });
      return;
    }
    const { data } = this.#chart;
    // A dataset that stays the same object keeps the tooltip that is on it.
    const kept = (/** @type {number} */ index) =>
      data.datasets[index]?.label === datasets[index]?.label ? data.datasets[index] : undefined;
    data.datasets = datasets.map((dataset, index) => Object.assign(kept(index) ?? {}, dataset));
    this.#chart.options = options;
    this.#chart.update();
  }

  /** @param {string} name Of a custom property. A canvas needs it resolved. */
  #colour(name, opacity = 1) {
    this.style.color = `var(--${name})`;
    return getComputedStyle(this).color.replace(/^rgb\((.*)\)$/, `rgba($1, ${opacity})`);
  }

  /**
   * @param {Series} series
   * @param {"-1" | "origin"} floor What its area reaches down to.
   * @returns {ChartDataset<"line" | "bar">}
   */
  #dataset({ label, tone, look, points }, floor) {
    const colour = this.#colour(tone);
    const common = { label, data: points, borderColor: colour };
    if (look === "bars")
      return { ...common, type: "bar", backgroundColor: colour, borderRadius: 2, maxBarThickness: 28 };
    return {
      ...common,
      type: "line",
      fill: look !== "rule" && floor,
      backgroundColor: this.#colour(tone, look === "area" ? 0.14 : 0.06),
      borderWidth: look === "area" ? 2 : 1.5,
      borderDash: look === "area" ? [] : [4, 4],
      cubicInterpolationMode: look === "area" ? "monotone" : "default",
      pointRadius: 0,
      pointHoverRadius: 3.5,
      pointBackgroundColor: colour,
    };
  }

  /**
   * @param {Plot} plot
   * @returns {NonNullable<ChartConfiguration<"line" | "bar">["options"]>}
   */
  #options({ x, y, stacked }) {
    const color = this.#colour("muted");
    const line = this.#colour("line");
    /** @type {{value: number}[]} */
    const ticks = [];
    for (let value = Math.ceil(x.min / x.step) * x.step; value <= x.max; value += x.step)
      ticks.push({ value });
    return {
      animation: false,
      maintainAspectRatio: false,
      parsing: false,
      interaction: { mode: "nearest", axis: "x", intersect: false },
      scales: {
        x: {
          type: "linear",
          min: x.min,
          max: x.max,
          offset: false,
          stacked,
          grid: { display: false, borderColor: line },
          afterBuildTicks: (axis) => Object.assign(axis, { ticks }),
          ticks: {
            color,
            font: { size: 11 },
            maxRotation: 0,
            autoSkipPadding: 20,
            callback: (at) => x.tick(Number(at)),
          },
        },
        y: {
          beginAtZero: true,
          grace: "4%",
          suggestedMax: y.whole ? 4 : undefined,
          stacked,
          grid: { color: line, drawBorder: false, drawTicks: false },
          ticks: {
            color,
            font: { size: 11 },
            padding: 8,
            maxTicksLimit: 6,
            precision: y.whole ? 0 : undefined,
            callback: (at) => y.tick(Number(at)),
          },
        },
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          backgroundColor: this.#colour("raised"),
          borderColor: this.#colour("line-strong"),
          borderWidth: 1,
          titleColor: this.#colour("text"),
          bodyColor: this.#colour("text"),
          padding: 10,
          boxPadding: 4,
          boxWidth: 8,
          boxHeight: 8,
          usePointStyle: true,
          callbacks: {
            title: ([item]) => (item ? x.title(item.parsed.x) : ""),
            label: (item) => `${item.dataset.label}: ${y.value(item.parsed.y)}`,
          },
        },
      },
    };
  }
}

customElements.define("time-chart", ChartWidget);

/** @param {Plot} plot */
export const chart = (plot) => Object.assign(new ChartWidget(), { plot });

export function redrawCharts() {
  for (const widget of document.querySelectorAll("time-chart")) {
    if (widget instanceof ChartWidget) widget.draw();
  }
}
