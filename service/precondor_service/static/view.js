// Draws the whole page from its state, so that nothing on screen can belong to an earlier file.
// File names and answers enter the page only through textContent.

export const $ = (id) => document.getElementById(id);
const FIRST_CANDIDATES = 5;
const AIM = -8;

function element(tag, text, attributes = {}, namespace = document.documentElement.namespaceURI) {
  const node = document.createElementNS(namespace, tag);
  node.textContent = text;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const list = (id, texts) => $(id).replaceChildren(...texts.map((text) => element("li", text)));
export const isReady = (slot) => Boolean(slot?.shown && !slot.question && !slot.problem);

function drawSlot(id, slot, noun, empty, waiting = "reading…") {
  const part = (name) => $(id).querySelector(`.${name}`);
  const state = slot?.shown?.size ?? (slot?.problem || slot?.question ? "not read" : waiting);
  const hints = Object.entries(slot?.hints ?? {}).map(([option, value]) => `${option} = ${value}`).join(", ");
  part("current").replaceChildren(
    ...(slot ? [element("strong", slot.file.name), `: ${state}${hints && ` (read with ${hints})`}`] : [empty]),
  );
  part("problem").textContent = slot?.problem ?? "";
  part("question").replaceChildren();
  if (slot?.question) {
    const { cause, option, choices } = slot.question;
    const label = ([value, meaning]) => `${option === "decimal" ? `“${value}”` : value}${meaning && `: ${meaning}`}`;
    const button = (choice) => element("button", label(choice), { type: "button", "data-option": option, "data-value": choice[0] });
    part("question").append(element("p", `${sentence(cause)} How should it be read?`), ...choices.map(button));
  } else if (slot?.problem && slot.mayPass) {
    part("question").append(element("button", "Try again", { type: "button" }));
  }
  part("choose").textContent = slot ? `Replace ${noun}` : `Choose ${noun}`;
  part("remove").hidden = !slot;
}

function withoutRhs({ matrix, droppedRhs }) {
  const own = matrix?.shown?.own_rhs;
  const dropped = droppedRhs ? `${droppedRhs} was removed along with its matrix. ` : "";
  return dropped + (own ? `From ${matrix.file.name}: ${own}.` : "None yet. Without one, the solver can only run a trial.");
}

function snippet({ matrix, rhs }) {
  const literal = (value, option) => (option === "index_base" ? value : JSON.stringify(value));
  const hints = Object.entries({ ...rhs?.hints, ...matrix.hints }).map(([option, value]) => `${option}=${literal(value, option)}`);
  const names = [matrix, rhs].filter(Boolean).map((slot) => JSON.stringify(slot.file.name));
  const given = [...names, ...hints].join(", ");
  const reading = rhs || matrix.shown.own_rhs
    ? ["import precondor", "", `A, b = precondor.read_system(${given})`]
    : ["import numpy", "import precondor", "", `A = precondor.read_matrix(${given})`, "b = A @ numpy.ones(A.shape[0])  # made up: put yours here"];
  return [...reading, "solution = precondor.solve(A, b)", "x = solution.x", "print(solution.message)"].join("\n");
}

function drawAdvice(state) {
  const { ranking, confidence, reasons, petsc, features, pattern } = state.matrix.shown;
  $("headline").textContent = `Likely the fastest way: ${ranking[0].name}`;
  $("meaning").textContent = ranking[0].meaning;
  $("confidence").textContent = confidence;
  $("ranking").replaceChildren(...ranking.slice(0, state.showsAll ? undefined : FIRST_CANDIDATES).flatMap((each) => {
    const [figures, meaning] = [element("tr", ""), element("tr", "")];
    figures.append(element("th", each.name, { scope: "row" }), ...[each.setup, each.solve, each.failure].map((text) => element("td", text)));
    meaning.append(element("td", each.meaning, { colspan: 4, class: "hint" }));
    return [figures, meaning];
  }));
  $("more").hidden = ranking.length <= FIRST_CANDIDATES;
  $("more").textContent = state.showsAll ? "Show fewer" : `Show all ${ranking.length}`;
  list("reasons", reasons);
  [$("features").src, $("pattern").src] = [features, pattern];
  $("python").textContent = snippet(state);
  $("petsc").textContent = petsc;
  $("get-example").hidden = !state.matrix.isExample;
}

function drawPlot(history) {
  const add = (tag, text, attributes) => $("plot").append(element(tag, text, attributes, $("plot").namespaceURI));
  const logs = history.map(([, residual]) => Math.log10(Math.min(Math.max(residual, 1e-17), 1e17)));
  const [low, high] = [Math.floor(Math.min(AIM - 1, ...logs)), Math.ceil(Math.max(0, ...logs))];
  const last = Math.max(history.at(-1)?.[0] ?? 0, 1);
  const x = (step) => 50 + (380 * step) / last;
  const y = (log) => 10 + (180 * (high - log)) / (high - low);
  for (let decade = high; decade >= low; decade -= Math.ceil((high - low) / 6)) {
    add("line", "", { x1: 50, x2: 430, y1: y(decade), y2: y(decade) });
    add("text", `1e${decade}`, { x: 44, y: y(decade) + 4, "text-anchor": "end" });
  }
  add("line", "", { x1: 50, x2: 430, y1: y(AIM), y2: y(AIM), class: "aim" });
  add("text", "0", { x: 50, y: 210 });
  add("text", "residual, step by step", { x: 240, y: 210, "text-anchor": "middle" });
  add("text", `${last}`, { x: 430, y: 210, "text-anchor": "end" });
  add("polyline", "", { points: history.map(([step], k) => `${x(step)},${y(logs[k])}`).join(" ") });
}

function drawAnswer({ matrix, rhs, answer, solving, failure }) {
  const isTrial = !(rhs || matrix?.shown?.own_rhs);
  $("solve").textContent = isTrial ? "Run a trial with a made-up b" : "Solve";
  $("solve").disabled = !isReady(matrix) || Boolean(rhs && !isReady(rhs));
  const verdict = answer?.verdict ?? (failure ? { tone: "bad", headline: "It was not solved.", explanation: failure } : {});
  $("outcome").className = verdict.tone ?? "";
  $("verdict").textContent = verdict.headline ?? "";
  $("explanation").textContent = solving ? "Solving…" : verdict.explanation ?? "";
  $("answer").hidden = !answer;
  list("story", answer?.story ?? []);
  $("detail").textContent = answer?.detail ?? "";
  $("plot").replaceChildren();
  if (answer) drawPlot(answer.history);
  $("download").hidden = !answer?.address;
  $("download").href = answer?.address ?? "";
  $("download").download = isTrial ? "trial_x.mtx" : "x.mtx";
  $("download").textContent = `Download ${isTrial ? "the trial's x" : verdict.tone === "bad" ? "x all the same" : "x"} (Matrix Market text)`;
}

export function draw(state) {
  drawSlot("matrix", state.matrix, "A", "None yet.");
  drawSlot("side", state.rhs, "b", withoutRhs(state), isReady(state.matrix) ? "reading…" : "waiting for the matrix");
  $("advice").hidden = !isReady(state.matrix);
  if (isReady(state.matrix)) drawAdvice(state);
  drawAnswer(state);
  if (state.needsToken) $("token-row").hidden = false;
}
