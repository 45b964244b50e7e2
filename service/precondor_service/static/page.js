"use strict";
// File names and answers enter the page only through textContent.
const $ = (id) => document.getElementById(id);
let matrix = null;
let running = new AbortController();

function element(tag, text, attributes = {}, namespace = document.documentElement.namespaceURI) {
  const node = document.createElementNS(namespace, tag);
  node.textContent = text;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function report(id, text, failed = false) {
  $(id).textContent = text;
  $(id).classList.toggle("error", failed);
}

function point(node, attribute, blob) {
  URL.revokeObjectURL(node[attribute]);
  node[attribute] = URL.createObjectURL(blob);
}

async function post(route, files, signal) {
  const body = new FormData();
  for (const [name, file] of Object.entries(files)) if (file) body.append(name, file);
  const token = $("token").value.trim();
  const response = await fetch(route, { method: "POST", body, signal, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.ok) return response;
  if (response.status === 401) {
    $("token-row").hidden = false;
    $("token").focus();
  }
  const problem = await response.json().catch(() => null);
  throw new Error(problem?.error?.message ?? `The service answered ${response.status}.`);
}

function duration(seconds) {
  const [value, unit] = seconds < 1 ? [1000 * seconds, "ms"] : [seconds, "s"];
  return `${Number(value.toPrecision(2))} ${unit}`;
}

function showAdvice(file, advice) {
  const sure = advice.confidence === null ? "" : ` (${Math.round(100 * advice.confidence)}% confident)`;
  $("headline").textContent = `${file.name}: ${advice.preconditioner} with ${advice.method}${sure}`;
  $("reasons").replaceChildren(...advice.reasons.map((reason) => element("li", reason)));
  $("ranking").replaceChildren(...advice.ranking.map((name) => {
    const { setup_seconds, iteration_seconds, failure } = advice.forecasts[name];
    const row = element("tr", "");
    const cells = [name, duration(setup_seconds), duration(iteration_seconds), `${Math.round(100 * failure)}%`];
    row.append(...cells.map((text) => element("td", text)));
    return row;
  }));
  $("python").textContent = [
    "import numpy, precondor",
    `A, b = precondor.read_system(${JSON.stringify(file.name)})`,
    "b = A @ numpy.ones(A.shape[0]) if b is None else b",
    "x = precondor.solve(A, b).x",
    "# Or, for another solver's M=:",
    `M = precondor.preconditioner(A, ${JSON.stringify(advice.preconditioner)})`,
  ].join("\n");
  $("petsc").textContent = advice.petsc_options;
}

async function advise(file) {
  if (!file) return;
  running.abort();
  const { signal } = (running = new AbortController());
  matrix = file;
  $("advice").hidden = $("download").hidden = true;
  $("plot").classList.add("absent");
  report("outcome", "");
  report("status", `Reading ${file.name}…`);
  try {
    showAdvice(file, await (await post("v1/recommend", { matrix: file }, signal)).json());
    for (const view of ["features", "pattern"]) {
      point($(view), "src", await (await post(`v1/image?view=${view}`, { matrix: file }, signal)).blob());
    }
    $("advice").hidden = false;
    report("status", "");
  } catch (error) {
    if (!signal.aborted) report("status", `${file.name}: ${error.message}`, true);
  }
}

function plot(history) {
  const logs = history.map((value) => Math.log10(Math.min(Math.max(value ?? 1, 1e-17), 1e17)));
  const low = Math.floor(logs.reduce((a, b) => Math.min(a, b), -1));
  const high = Math.ceil(logs.reduce((a, b) => Math.max(a, b), 0));
  const x = (step) => 50 + (380 * step) / Math.max(logs.length - 1, 1);
  const y = (log) => 10 + (180 * (high - log)) / (high - low);
  const add = (tag, text, attributes) => $("plot").append(element(tag, text, attributes, $("plot").namespaceURI));
  $("plot").replaceChildren();
  for (let decade = high; decade >= low; decade -= Math.ceil((high - low) / 6)) {
    add("line", "", { x1: 50, x2: 430, y1: y(decade), y2: y(decade) });
    add("text", `1e${decade}`, { x: 44, y: y(decade) + 4, "text-anchor": "end" });
  }
  add("text", "0", { x: 50, y: 210 });
  add("text", "relative residual by step", { x: 240, y: 210, "text-anchor": "middle" });
  add("text", `${logs.length - 1}`, { x: 430, y: 210, "text-anchor": "end" });
  add("polyline", "", { points: logs.map((log, step) => `${x(step)},${y(log)}`).join(" ") });
  $("plot").classList.remove("absent");
}

function asMatrixMarket({ x, x_imag }) {
  const columns = Array.isArray(x[0]) ? x[0].length : 1;
  const entry = (part, row, column) => (Array.isArray(part[row]) ? part[row][column] : part[row]);
  const lines = [`%%MatrixMarket matrix array ${x_imag ? "complex" : "real"} general`, `${x.length} ${columns}`];
  for (let column = 0; column < columns; column++) {
    for (let row = 0; row < x.length; row++) {
      lines.push(`${entry(x, row, column)}${x_imag ? ` ${entry(x_imag, row, column)}` : ""}`);
    }
  }
  return new Blob([lines.join("\n"), "\n"], { type: "text/plain" });
}

async function solve() {
  running.abort();
  const { signal } = (running = new AbortController());
  $("download").hidden = true;
  report("outcome", "Solving…");
  try {
    const solution = await (await post("v1/solve", { matrix, rhs: $("rhs").files[0] }, signal)).json();
    report("outcome", solution.message, !solution.solved || solution.status === "inaccurate");
    plot(solution.history);
    if (solution.solved) point($("download"), "href", asMatrixMarket(solution));
    $("download").hidden = !solution.solved;
  } catch (error) {
    if (!signal.aborted) report("outcome", error.message, true);
  }
}

$("file").addEventListener("change", () => advise($("file").files[0]));
$("token").addEventListener("change", () => advise(matrix));
$("solve").addEventListener("click", solve);
$("example").addEventListener("click", async () => advise(new File([await (await fetch("example.mtx")).blob()], "example.mtx")));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    $("drop").classList.toggle("over", name === "dragover");
    if (name === "drop") advise(event.dataTransfer.files[0]);
  });
}
