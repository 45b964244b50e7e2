// Draws the whole page from its state, so that nothing on screen can belong to an earlier file.
import { $, element } from "./dom.js";
import { drawFloating, drawPlot } from "./figures.js";

const FIRST_CANDIDATES = 5;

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
  const { own_rhs: own, own_rhs_problem: problem } = matrix?.shown ?? {};
  const dropped = droppedRhs ? `${droppedRhs} was removed along with its matrix. ` : "";
  if (problem) return `${dropped}The b in ${matrix.file.name} cannot be used: ${problem} Choose another.`;
  return dropped + (own ? `From ${matrix.file.name}: ${own}.` : "None yet. Without one, the solver can only run a trial.");
}

const awaitsRhs = ({ matrix, rhs }) => (rhs ? !isReady(rhs) : Boolean(matrix?.shown?.own_rhs_problem));

function drawAdvice(state) {
  const { ranking, confidence, reasons, glossary, petsc, petsc_remark: remark, features, pattern } = state.matrix.shown;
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
  $("why").hidden = !reasons.length;
  list("reasons", reasons);
  $("words").hidden = !glossary.length;
  $("glossary").replaceChildren(...glossary.flatMap(([term, meaning]) => [element("dt", term), element("dd", meaning)]));
  [$("features").src, $("pattern").src] = [features, pattern];
  $("python").textContent = awaitsRhs(state) ? "# The code appears once b has been read." : (state.rhs ?? state.matrix).shown.python;
  // A line may break between options, but not at the dash that begins one.
  $("petsc").replaceChildren(...petsc.split(/( )/).map((word) => (word === " " ? word : element("span", word))));
  $("petsc-remark").textContent = remark;
  $("get-example").hidden = !state.matrix.isExample;
}

function story({ matrix, answer }) {
  const ranked = matrix.shown.ranking[0].name;
  const isOther = answer.first_tried && answer.first_tried !== ranked;
  return isOther ? [`${ranked} was ranked first, but for this b another way looked quicker.`, ...answer.story] : answer.story;
}

function drawAnswer(state) {
  const { matrix, rhs, answer, solving, failure } = state;
  const isTrial = !(rhs || matrix?.shown?.own_rhs || awaitsRhs(state));
  $("solve").textContent = isTrial ? "Run a trial with a made-up b" : "Solve";
  $("solve").disabled = !isReady(matrix) || awaitsRhs(state);
  const verdict = answer?.verdict ?? (failure ? { tone: "bad", headline: "It was not solved.", explanation: failure } : {});
  $("outcome").className = $("plot-figure").className = verdict.tone ?? "";
  $("verdict").textContent = verdict.headline ?? "";
  $("explanation").textContent = solving ? "Solving…" : verdict.explanation ?? "";
  $("answer").hidden = !answer;
  const subject = isTrial ? " in the trial" : Number.isInteger(answer?.column) ? ` for column ${answer.column}` : "";
  $("story-title").textContent = `What the solver did${subject}`;
  $("plot-title").textContent = `The residual${subject}`;
  list("story", answer ? story(state) : []);
  $("detail").textContent = answer?.detail ?? "";
  drawPlot(answer?.plot);
  drawFloating(answer?.floating, matrix?.shown?.pattern);
  $("download").hidden = !answer?.address;
  $("download").href = answer?.address ?? "";
  $("download").textContent = `Download ${verdict.tone === "bad" ? "x all the same" : "x"} (Matrix Market text)`;
}

export function draw(state) {
  $("notice").textContent = state.notice;
  drawSlot("matrix", state.matrix, "A", "None yet.");
  drawSlot("side", state.rhs, "b", withoutRhs(state), isReady(state.matrix) ? "reading…" : "waiting for the matrix");
  $("advice").hidden = !isReady(state.matrix);
  if (isReady(state.matrix)) drawAdvice(state);
  drawAnswer(state);
  if (state.needsToken) $("token-row").hidden = false;
}
