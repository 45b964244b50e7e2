// Talks to the service. A slot is {file, hints, key}: a chosen file, how to read it, and its name on the service.

const TROUBLES = {
  401: "The service needs its token. Enter it at the top of the page.",
  408: "The upload stalled. Check your connection, and try again.",
  413: "It is too large for this service, though the Python library would take it.",
  500: "The service failed, perhaps for lack of memory.",
  503: "The service is busy. Try again in a moment.",
};

export class Refusal extends Error {
  constructor(status, problem) {
    // The service names the field that held a file, and the page says that itself.
    const cause = (problem?.message ?? "").replace(/^(matrix|rhs): /, "");
    const trouble = TROUBLES[status] ?? "The service could not be reached. Check that it is running, and try again.";
    super(status === 422 ? cause : status === 413 && cause ? `${trouble} (${cause})` : trouble);
    Object.assign(this, { status, question: problem?.question });
  }
}

async function send(route, options) {
  const token = document.getElementById("token").value.trim();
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
    (refusal) => {
      slot.key = null;
      throw refusal;
    },
  );
  return slot.key;
}

export async function ask(route, slots, signal) {
  const present = Object.entries(slots).filter(([, slot]) => slot);
  for (let tries = 0; ; tries++) {
    const system = {};
    for (const [name, slot] of present) {
      signal.throwIfAborted();
      system[name] = { key: await uploaded(slot), hints: slot.hints };
    }
    try {
      return await send(route, { body: JSON.stringify(system), signal });
    } catch (refusal) {
      if (refusal.status !== 404 || tries) throw refusal;
      for (const [, slot] of present) discard(slot); // the service has let a file expire
    }
  }
}

export function discard(slot) {
  if (!slot) return;
  slot.uploading?.abort();
  if (slot.kept) send(`files/${slot.kept}`, { method: "DELETE", keepalive: true }).catch(() => {});
  slot.uploading = slot.key = slot.kept = null;
}
