// The server's state, which it pushes section by section, and the page's own beside it.

import { toast } from "./dom.js";

export const state = { atom: null, chat: null, live: "", evaluation: null, view: "chat", selected: null, online: true };

const listeners = [];

export const on = (keys, listener) => listeners.push([keys, listener]);

export function update(changes) {
  Object.assign(state, changes);
  if (!state.atom || !state.chat) return;
  for (const [keys, listener] of listeners) if (keys.some((key) => key in changes)) listener();
}

export function connect() {
  const events = new EventSource("api/events");
  events.onmessage = (event) => update({ ...JSON.parse(event.data), ...(!state.online && { online: true }) });
  events.onerror = () => update({ online: false });
}

/** Resolves to the action's result, or throws the server's message. */
export async function ask(action, given = {}) {
  const body = given instanceof Blob ? given : JSON.stringify(given);
  const response = await fetch(`api/${action}`, { method: "POST", body });
  const { result, error } = await response.json();
  if (!response.ok) throw new Error(error);
  return result;
}

/** `ask`, where a refusal needs only to be shown. Resolves to whether it went through. */
export const act = (action, given) => ask(action, given).then(() => true, (error) => (toast(error.message, "bad"), false));

/** The demo's messages and cases, or null for the user's own atom. */
export const starters = await ask("starters");

/** The turn that is laid open: the chosen one, or else the latest. */
export const selectedTurn = () => state.chat.turns.find((turn) => turn.id === state.selected) ?? state.chat.turns.at(-1);
