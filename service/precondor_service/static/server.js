// Talks to the service. A slot is {file, hints, key}: a chosen file, how to read it, and its name on the service.

const TROUBLES = {
  408: "The upload stalled. Check your connection, and try again.",
  413: "It is too large for this service, though the Python library would take it.",
  500: "The service failed, perhaps for lack of memory.",
  503: "The service is busy. Try again in a moment.",
};

const UNREACHABLE = "The service could not be reached. Check that it is running, and try again.";
const NO_TOKEN = "The service needs its token. Enter it at the top of the page.";
const WRONG_TOKEN = "The service did not accept this token. Correct it at the top of the page.";
const UNREADABLE = "it has changed or moved since you chose it, or is a folder. Choose it again.";

const enteredToken = () => document.getElementById("token").value.trim();

export class Refusal extends Error {
  constructor(status, problem) {
    // The service names the field that held a file, and the page says that itself.
    const cause = (problem?.message ?? "").replace(/^(matrix|rhs): /, "");
    const trouble = status === 401 ? (enteredToken() ? WRONG_TOKEN : NO_TOKEN) : TROUBLES[status] ?? UNREACHABLE;
    super(status === 422 ? cause : status === 413 && cause ? `${trouble} (${cause})` : trouble);
    Object.assign(this, { status, question: problem?.question });
  }
}

async function send(route, options) {
  const token = enteredToken();
  if (/[^ -~]/.test(token)) throw new Refusal(401);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`page/${route}`, { method: "POST", headers, ...options }).catch(() => null);
  if (!response) throw new Refusal(0);
  const answer = await response.json().catch(() => null);
  if (!response.ok || (!answer && response.status !== 204)) throw new Refusal(response.status, answer?.error);
  return answer;
}

// An upload outlasts the request that began it, so that no later action has to repeat it.
function uploaded(slot) {
  slot.uploading ??= new AbortController();
  slot.key ??= send("files", { body: slot.file, signal: slot.uploading.signal }).then(
    (answer) => (slot.kept = answer.key),
    async (refusal) => {
      slot.key = null;
      // To fetch, a file that cannot be read looks just like a service that cannot be reached.
      const isReadable = await slot.file.slice(0, 1).arrayBuffer().then(() => true, () => false);
      throw isReadable ? refusal : new Refusal(422, { message: `${slot.file.name}: ${UNREADABLE}` });
    },
  );
  return slot.key;
}

export async function ask(route, slots, signal) {
  const present = Object.entries(slots).filter(([, slot]) => slot);
  for (let tries = 0; ; tries++) {
    const system = { address: new URL(".", location).href };
    for (const [name, slot] of present) {
      signal.throwIfAborted();
      system[name] = { key: await uploaded(slot), name: slot.file.name, hints: slot.hints };
    }
    try {
      return await send(route, { body: JSON.stringify(system), signal });
    } catch (refusal) {
      if (refusal.status !== 404 || tries) throw refusal;
      for (const [, slot] of present) discard(slot); // the service has let a file expire
    }
  }
}

export async function example() {
  const response = await fetch("example.mtx").catch(() => null);
  const content = response?.ok && await response.blob().catch(() => null);
  if (!content) throw new Refusal(response?.status);
  return new File([content], "example.mtx");
}

export function discard(slot) {
  if (!slot) return;
  slot.uploading?.abort();
  if (slot.kept) send(`files/${slot.kept}`, { method: "DELETE", keepalive: true }).catch(() => {});
  slot.uploading = slot.key = slot.kept = null;
}
