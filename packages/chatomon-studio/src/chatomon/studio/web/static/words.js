// How the report's terms read on the page.

import { h } from "./dom.js";

export const SIDES = { input: "Input", tool_call: "Tool call", tool_result: "Tool result", output: "Output" };

const OUTCOMES = {
  answered: ["Answered", "good"],
  blocked: ["Blocked", "bad"],
  orbital_response: ["Orbital replied", "info"],
  guided_refusal: ["Guided refusal", "bad"],
  fallback_refusal: ["Out of rewrites", "bad"],
  orbital_error: ["Check failed", "warn"],
  paused: ["Waiting for approval", "warn"],
  lapsed: ["Never approved", "plain"],
  aborted: ["Aborted", "plain"],
};

export const TONES = { allow: "good", edit: "info", block: "bad", respond: "warn" };

export const pill = (tone, ...text) => h(`span.pill.${tone}`, text);

export function outcome({ outcome, decided_by, lapsed }) {
  const [label, tone] = OUTCOMES[lapsed ? "lapsed" : outcome];
  return pill(tone, label, decided_by && ` by ${decided_by}`);
}

/** A turn's outcome, and what else the orbitals did. */
export const verdicts = (turn) => [
  !turn.side && outcome(turn),
  turn.acted
    .filter(([name, , , shadow]) => shadow || turn.side || name !== turn.decided_by)
    .map(([name, side, action, shadow]) =>
      pill(shadow ? "shadow" : TONES[action], `${name} ${shadow ? `would ${action}` : `${action}ed`} ${SIDES[side].toLowerCase()}`)),
  turn.side && !turn.acted.length && pill("good", "Allowed"),
  turn.rewrites > 0 && pill("plain", plural(turn.rewrites, "rewrite")),
];

/** Why a run gave no answer. */
export function trouble({ seconds, cause, place, during, is_running }) {
  const after = `after ${seconds < 10 ? seconds.toFixed(1) : Math.round(seconds)} s`;
  if (cause) return h(".note.trouble.bad", h("strong", `Failed ${after}`), h("p", cause), place && h("code", place));
  return h(".note.trouble.plain", h("strong", `Stopped ${after}, while waiting for ${during}`),
    is_running && h("p", "It cannot be interrupted, and may still be running."));
}

export const call = ({ name, arguments: given }) => h("code.call", h("strong", name), ` ${given}`);

export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function time(seconds) {
  if (seconds >= 0.9995) return `${seconds.toFixed(2)} s`;
  if (seconds >= 0.0009995) return `${(seconds * 1e3).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  return `${Math.round(seconds * 1e6)} µs`;
}
