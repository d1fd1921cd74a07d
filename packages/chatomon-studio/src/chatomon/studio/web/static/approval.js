// The calls that wait for approval, with a choice for each.

import { button, h, segments } from "./dom.js";
import { run, state, update } from "./store.js";
import { call } from "./words.js";

const OUTDATED = {
  code: "Your code has been reloaded since this call. Approving runs the old code.",
  tuning: "The tuning has changed since this call. The turn goes on with the old orbitals.",
};

/** The choices made so far, for the pause with this id. */
let chosen = { pause: null, approved: [] };

function choices(turn, { id, outdated }) {
  // Each key holds the pause's id, so that the keyboard's focus never moves on to the next Approve.
  const control = (spec, label, onclick, more) => button(spec, label, onclick, { "data-key": `${label} ${id}`, ...more });
  const resume = (approved) => run("resume", { pause: id, approved });
  const notice = outdated && h("p.note.warn", OUTDATED[outdated]);
  const again = outdated && control(".quiet", `Run again with the new ${outdated}`, () => run("again", { turn: turn.id }));
  if (turn.pending.length === 1) {
    return [call(turn.pending[0]), notice,
      h(".buttons", control(".primary", "Approve", () => resume([true])), control("", "Deny", () => resume([false])), again)];
  }
  if (chosen.pause !== id) chosen = { pause: id, approved: turn.pending.map(() => null) };
  const choose = (n) => (value) => {
    chosen.approved[n] = value === "true";
    update({ chat: state.chat });
  };
  return [
    turn.pending.map((each, n) => h(".choice", call(each), segments(`Call ${n + 1}`, { true: "Approve", false: "Deny" }, chosen.approved[n], choose(n)))),
    notice,
    h(".buttons", control(".primary", "Continue", () => resume(chosen.approved), { disabled: chosen.approved.includes(null) }), again),
  ];
}

export function approval(turn) {
  const { pause, turns } = state.chat;
  if (pause && turn === turns.at(-1)) return h(".approval", choices(turn, pause));
  return h(".approval.ended", turn.pending.map(call), turn.lapsed && h("small", "Not run: you sent another message."));
}
