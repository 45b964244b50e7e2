// The answer's two drawings. Places are in percent, so that labels keep their size at any width.
import { $, element } from "./dom.js";

const AIM = -8; // as a power of ten, like all heights here
const FARTHEST = 17;
const MOST_LABELS = 6;

const shape = (tag, attributes, text = "") => element(tag, text, attributes, $("plot").namespaceURI);
const decades = (residual) => Math.min(Math.max(Math.log10(residual), -FARTHEST), FARTHEST);

export function drawPlot(plot) {
  $("plot").replaceChildren();
  $("plot-figure").hidden = !plot;
  if (!plot) return;
  const add = (...parts) => $("plot").appendChild(shape(...parts));
  const [logs, end] = [plot.steps.map(([, residual]) => decades(residual)), decades(plot.residual)];
  const [low, high] = [Math.floor(Math.min(AIM - 1, end, ...logs)), Math.ceil(Math.max(0, end, ...logs))];
  const last = plot.steps.at(-1)?.[0] ?? 0;
  const x = (step) => (100 * step) / Math.max(last, 1);
  const y = (log) => (100 * (high - log)) / (high - low);
  const level = (log, kind) => add("line", { x1: 0, x2: "100%", y1: `${y(log)}%`, y2: `${y(log)}%`, class: kind });
  for (let decade = high; decade >= low; decade -= Math.ceil((high - low) / MOST_LABELS)) {
    level(decade, "grid");
    add("text", { x: -6, y: `${y(decade)}%`, dy: 4, "text-anchor": "end" }, decade ? `1e${decade}` : "1");
  }
  level(AIM, "aim");
  $("plot-caption").textContent = plot.caption;
  if (!plot.steps.length) return level(end, "end");
  const below = (place, anchor, text) => add("text", { x: place, y: "100%", dy: 20, "text-anchor": anchor }, text);
  below("0%", "start", "0");
  below("50%", "middle", "steps");
  if (last) below("100%", "end", `${last}`);
  const points = plot.steps.map(([step], k) => `${x(step)},${y(logs[k])}`).join(" ");
  add("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }).append(shape("polyline", { points }));
  add("circle", { cx: `${x(last)}%`, cy: `${y(end)}%`, r: 5, class: "end" });
}

export function drawFloating(floating, pattern) {
  const bands = floating?.bands ?? [];
  $("floating").hidden = !floating;
  $("floating-words").textContent = floating?.words ?? "";
  $("marked").hidden = $("floating-key").hidden = !bands.length;
  if (bands.length) $("marked-pattern").src = pattern;
  const band = ([start, end]) => shape("rect", { x: `${100 * start}%`, width: `${100 * (end - start)}%`, height: "100%" });
  $("bands").replaceChildren(...bands.map(band));
}
