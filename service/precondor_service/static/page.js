// What the user's actions do to the page's state.
import { $ } from "./dom.js";
import { ask, discard, example } from "./server.js";
import { draw, isReady } from "./view.js";

const state = { matrix: null, rhs: null, droppedRhs: "", notice: "", answer: null, solving: false, failure: "", showsAll: false, needsToken: false };
const SLOTS = { matrix: "matrix", side: "rhs" }; // by their elements
let running = new AbortController();

// Any change ends what was under way, and with it the answer to the earlier question.
function restart() {
  running.abort();
  if (state.answer?.address) URL.revokeObjectURL(state.answer.address);
  Object.assign(state, { answer: null, solving: false, failure: "", notice: "" });
  running = new AbortController();
  return running.signal;
}

function forget(slot) {
  if (slot) slot.shown = slot.problem = slot.question = null;
}

async function read(name, slots, signal) {
  const slot = state[name];
  if (!slot || slot.shown || slot.problem || slot.question) return;
  const outcome = await ask(name, slots, signal).then((shown) => ({ shown }), (refusal) => {
    state.needsToken ||= refusal.status === 401;
    if (refusal.question) return { question: refusal.question };
    const problem = refusal.status === 422 ? `This file cannot be used: ${refusal.message}` : refusal.message;
    return { problem, mayPass: ![413, 422].includes(refusal.status) };
  });
  if (signal.aborted) return;
  Object.assign(slot, outcome);
  draw(state);
}

async function refresh() {
  const signal = restart();
  draw(state);
  await read("matrix", { matrix: state.matrix }, signal);
  if (!signal.aborted && isReady(state.matrix)) await read("rhs", { matrix: state.matrix, rhs: state.rhs }, signal);
}

// A b goes with the matrix that it was read against, even if it was refused. One that is still waiting stays.
function put(name, file, isExample = false) {
  const wasUsed = name === "matrix" && state.rhs && isReady(state.matrix);
  state.droppedRhs = wasUsed ? state.rhs.file.name : "";
  if (wasUsed) {
    discard(state.rhs);
    state.rhs = null;
  }
  discard(state[name]);
  state[name] = file ? { file, hints: {}, isExample } : null;
  forget(state.rhs);
  refresh();
}

async function solve() {
  const signal = restart();
  state.solving = true;
  draw(state);
  const outcome = await ask("solve", { matrix: state.matrix, rhs: state.rhs }, signal).then(
    (answer) => ({ answer }),
    (refusal) => ({ failure: refusal.message, needsToken: state.needsToken || refusal.status === 401 }),
  );
  if (signal.aborted) return;
  if (outcome.answer?.x) outcome.answer.address = URL.createObjectURL(new Blob([outcome.answer.x], { type: "text/plain" }));
  draw(Object.assign(state, outcome, { solving: false }));
}

function notify(notice) {
  draw(Object.assign(state, { notice }));
  $("notice").scrollIntoView({ block: "nearest" });
}

// Two files at once are a matrix and its b, which is named so or else is the smaller.
function drop(files, name) {
  if (files.length > 2) {
    return notify(`You dropped ${files.length} files, and none was taken. Drop one matrix and at most one b. If the files are parts of one system, zip them together.`);
  }
  if (files.length < 2) return name ? put(name, files[0]) : notify(`${files[0].name} was not taken. Drop it on the box for A or the box for b.`);
  const looksLikeRhs = (file) => /(^|_)(b|f|rhs\d?|loads?\d?)(\.|$)/i.test(file.name);
  const [rhs, matrix] = [...files].sort((a, b) => looksLikeRhs(b) - looksLikeRhs(a) || a.size - b.size);
  put("matrix", matrix);
  put("rhs", rhs);
}

for (const [id, name] of Object.entries(SLOTS)) {
  const [area, input] = [$(id), $(id).querySelector("input")];
  area.querySelector(".choose").addEventListener("click", () => input.click());
  area.querySelector(".remove").addEventListener("click", () => {
    put(name, null);
    area.querySelector(".choose").focus();
  });
  input.addEventListener("change", () => {
    if (input.files[0]) put(name, input.files[0]);
    input.value = ""; // or the same name could not be chosen again
  });
  area.querySelector(".question").addEventListener("click", ({ target }) => {
    if (target.tagName !== "BUTTON") return;
    if (target.dataset.option) state[name].hints[target.dataset.option] = target.dataset.value;
    forget(state[name]);
    refresh();
    area.querySelector(".choose").focus();
  });
}

// Outside both areas, a single file can be the matrix only while there is none.
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    const id = event.target.closest?.(".slot")?.id ?? (state.matrix ? null : "matrix");
    for (const each of Object.keys(SLOTS)) $(each).classList.toggle("over", kind === "dragover" && each === id);
    if (kind === "drop" && event.dataTransfer.files.length) drop(event.dataTransfer.files, SLOTS[id]);
  });
}

for (const button of document.querySelectorAll("[data-copies]")) {
  button.addEventListener("click", async () => {
    const code = $(button.dataset.copies);
    getSelection().selectAllChildren(code);
    // Only a secure page has a clipboard.
    const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Selected: press Ctrl+C";
    setTimeout(() => (button.textContent = "Copy"), 3000);
  });
}

$("solve").addEventListener("click", solve);
$("more").addEventListener("click", () => draw(Object.assign(state, { showsAll: !state.showsAll })));
$("example").addEventListener("click", async () => {
  const earlier = state.matrix;
  try {
    const file = await example();
    if (state.matrix === earlier) put("matrix", file, true);
  } catch (refusal) {
    notify(`The example could not be loaded. ${refusal.message}`);
  }
});
$("token").addEventListener("change", () => {
  for (const slot of [state.matrix, state.rhs]) if (slot?.problem) forget(slot);
  refresh();
});
addEventListener("pagehide", () => [state.matrix, state.rhs].forEach(discard));
draw(state);
