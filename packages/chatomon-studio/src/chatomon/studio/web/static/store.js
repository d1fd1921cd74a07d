// The server's state, which the page polls section by section, and the page's own beside it.

import { toast } from "./dom.js";

export const state = { atom: null, chat: null, live: null, evaluation: null, view: "chat", selected: null, online: true };

const listeners = [];

export const on = (keys, listener) => listeners.push([keys, listener]);

export function update(changes) {
  Object.assign(state, changes);
  if (!state.atom || !state.chat) return;
  for (const [keys, listener] of listeners) if (keys.some((key) => key in changes)) listener();
}

const BUSY_MS = 50;
const IDLE_MS = 400;
let known = {};
let polled = Promise.resolve();
let nextPoll;

async function post(action, given) {
  const body = given instanceof Blob ? given : JSON.stringify(given);
  const response = await fetch(`api/${action}`, { method: "POST", body }).catch(() => null);
  const online = Boolean(response) && response.status !== 403; // A new studio has a new token.
  if (online !== state.online) update({ online });
  if (!online) throw new Error("The studio has stopped.");
  const { result, error } = await response.json();
  if (!response.ok) throw new Error(error);
  return result;
}

async function poll() {
  clearTimeout(nextPoll);
  try {
    const { versions, ...changes } = await post("changes", { known });
    known = versions;
    update(changes);
  } catch (error) {
    if (state.online) reportError(error);
  }
  nextPoll = setTimeout(refresh, state.online && state.chat?.busy ? BUSY_MS : IDLE_MS);
}

/** Resolves once the page shows what the server has now, and keeps it up to date from then on. */
export const refresh = () => (polled = polled.then(poll));

/** Resolves to the action's result once the page shows its effect, or throws the server's message. */
export const ask = (action, given = {}) => post(action, given).finally(refresh);

/** `ask`, where a refusal needs only to be shown. Resolves to whether it went through. */
export const act = (action, given) => ask(action, given).then(() => true, (error) => (toast(error.message, "bad"), false));

/** Starts a job, and has the turn view follow it. */
export async function run(action, given) {
  const started = await act(action, given);
  if (started) update({ selected: null });
  return started;
}

/** The demo's messages and cases, or null for the user's own atom. */
export const starters = await post("starters", {});

/** The turn that is laid open: the chosen one, or else the latest. */
export const selectedTurn = () => state.chat.turns.find((turn) => turn.id === state.selected) ?? state.chat.turns.at(-1);
