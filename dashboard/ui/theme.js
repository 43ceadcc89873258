// Light or dark: the system's choice, until the user makes one.
import { redrawCharts } from "./chart.js";

const storageKey = "tokenweir.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");
const theme = () => localStorage.getItem(storageKey) ?? systemTheme();

export function applyTheme() {
  document.documentElement.style.colorScheme = theme();
  redrawCharts();
}

export function switchTheme() {
  const next = theme() === "dark" ? "light" : "dark";
  if (next === systemTheme()) localStorage.removeItem(storageKey);
  else localStorage.setItem(storageKey, next);
  applyTheme();
}

systemIsDark.addEventListener("change", applyTheme);
