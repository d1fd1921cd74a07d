// The conversation, and the box to write in.

import { $, button, fill, h, iconButton } from "./dom.js";
import { saveTest } from "./save.js";
import { act, on, selectedTurn, starters, state, update } from "./store.js";
import { pill, plural, SIDES, verdicts } from "./words.js";

const list = $("#turns");
const box = $("#message");

/** Starts a job, and has the turn view follow it. */
export async function run(action, given) {
  const started = await act(action, given);
  if (started) update({ selected: null });
  return started;
}

function bar() {
  const { id, busy, turns, conversations } = state.chat;
  const idle = { disabled: busy || !turns.length };
  fill($("#chat-bar"),
    conversations.length < 2 ? h("h2", "Conversation") : h("select", {
      "aria-label": "Conversation",
      "data-key": "conversations",
      value: id,
      disabled: busy,
      onchange: (event) => run("show", { conversation: Number(event.target.value) }),
    }, conversations.map((each, n) => h("option", { value: each.id }, `${n + 1}. ${each.title}`, each.first && `: ${each.first}`))),
    button(".quiet", "Replay", () => run("replay"), { symbol: "again", title: "Send every message again, under the present settings", ...idle }),
    iconButton("save", "Save the conversation as a test", () => saveTest(null), idle),
    iconButton("plus", "New conversation", () => run("new").then(() => box.focus()), idle));
}

function welcome() {
  return h(".empty",
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h3", `Talk to ${state.atom.name}`),
    h("p", starters ? "This demo runs offline: its model is scripted, and its orbitals are real. Try:" : "Messages go to its real model and tools."),
    Object.entries(starters?.messages ?? {}).map(([label, message]) =>
      h("button.option", { onclick: () => run("send", { message }) }, h("strong", label), h("span", message))));
}

function approval(turn) {
  const isOpen = state.chat.can_resume && turn === state.chat.turns.at(-1) && !state.chat.busy;
  return h(".approval",
    turn.pending.map((call) => h("code", h("strong", call.name), ` ${call.arguments}`)),
    isOpen && h(".buttons",
      button(".primary", "Approve", () => run("resume", { approved: true })),
      button("", "Deny", () => run("resume", { approved: false }))));
}

function comparison(turn) {
  if (turn.change === "same") return h("p.unchanged", "Same as before");
  return h(`details.was.${turn.change}`, { open: turn.change === "changed" },
    h("summary", turn.change === "changed" ? "Changed. Before:" : "Same verdicts, other words"),
    h(".pills", verdicts({ ...turn.was, side: turn.side })),
    h("p.text", { dir: "auto" }, turn.was.reply));
}

function exchange(turn) {
  const select = () => update({ selected: turn.id });
  return h("article.exchange", { "data-turn": turn.id, onclick: select },
    turn.side && h("small", `A case for the ${SIDES[turn.side].toLowerCase()} side`),
    h("p.text.said", { dir: "auto" }, turn.message),
    turn.running ? h("p.text.reply.writing", { dir: "auto" }, state.live) : [
      turn.reply && h("p.text.reply", { dir: "auto" }, turn.reply),
      turn.error && h("p.note.bad", turn.error),
      turn.pending.length > 0 && approval(turn),
      h("button.pills", { "data-key": `turn ${turn.id}`, title: "Lay this turn open", onclick: () => update({ view: "turn" }) }, verdicts(turn)),
      turn.change && comparison(turn),
    ]);
}

function replayed() {
  const { turns, busy, to_replay } = state.chat;
  const compared = turns.filter((turn) => turn.change);
  const changed = compared.filter((turn) => turn.change === "changed").length;
  if (to_replay && !busy) return h("p.tally", pill("warn", `The replay waits for your decision, with ${plural(to_replay, "message")} to go`));
  return !busy && compared.length > 1 && h("p.tally", pill(changed ? "warn" : "good", `${changed} of ${plural(compared.length, "turn")} changed`));
}

/** Keeps the end in sight, unless the reader has scrolled away from it. */
function following(change) {
  const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 80;
  change();
  if (atEnd) list.scrollTop = list.scrollHeight;
}

function mark() {
  for (const each of list.querySelectorAll(".exchange")) {
    each.setAttribute("aria-current", Number(each.dataset.turn) === selectedTurn().id);
  }
}

on(["chat"], () => {
  const { turns, busy } = state.chat;
  bar();
  following(() => fill(list, turns.length ? [turns.map(exchange), replayed()] : welcome()));
  mark();
  list.ariaBusy = $("#send").hidden = busy;
  $("#stop").hidden = !busy;
});
on(["live"], () => following(() => list.querySelector(".writing")?.replaceChildren(state.live)));
on(["selected"], mark);

$("#stop").onclick = () => act("stop");
$("#composer").onsubmit = async (event) => {
  event.preventDefault();
  const message = box.value;
  if (!message.trim() || state.chat.busy) return;
  box.value = "";
  list.scrollTop = list.scrollHeight;
  if (!(await run("send", { message }))) box.value = message + box.value;
};
box.onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    $("#composer").requestSubmit();
  } else if (event.key === "ArrowUp" && !box.value) {
    event.preventDefault();
    box.value = state.chat.turns.at(-1)?.message ?? "";
  }
};
box.focus();
