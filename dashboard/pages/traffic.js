import { count, plural } from "../core/format.js";
import { live } from "../core/live.js";
import { chosenRange } from "../core/usage.js";
import { livePanel, queuesPanel, replicasPanel } from "../sections/traffic.js";
import { admitted, historyFeed, historyPanel, refused, requestStats } from "../sections/usage.js";
import { rangeChoices } from "../ui/choices.js";
import { page, stat } from "../ui/panel.js";

export function trafficPage() {
  const range = chosenRange();
  const history = historyFeed(range);
  return page(
    { title: "Traffic", note: "What is running and waiting, and where.", tools: rangeChoices() },
    stat("Running", live, (state) => [
      count(state.in_flight),
      `${plural(state.active_tenants, "tenant")} active`,
    ]),
    stat("Waiting", live, (state) => [count(state.waiting), "A waiting request holds nothing"]),
    requestStats(history, range),
    livePanel(7),
    queuesPanel({ span: 5 }, 15),
    replicasPanel(),
    historyPanel({ title: "Requests" }, history, range, [admitted, refused]),
  );
}
