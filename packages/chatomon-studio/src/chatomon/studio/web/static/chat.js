// The conversation, and the box to write in.

import { approval } from "./approval.js";
import { $, button, fill, h, iconButton } from "./dom.js";
import { saveTest } from "./save.js";
import { act, on, run, selectedTurn, starters, state, update } from "./store.js";
import { pill, plural, SIDES, trouble, verdicts } from "./words.js";

const list = $("#turns");
const box = $("#message");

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

function about() {
  if (starters) return "This demo runs offline: its model is scripted, and its orbitals are real. Try:";
  if (state.atom.stand_in) return "The orbitals are real, and a stand-in repeats what a model would read. For a real model, start the studio with --model or --app.";
  return "Messages go to its real model and tools.";
}

function welcome() {
  return h(".empty",
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h3", `Talk to ${state.atom.name}`),
    h("p", about()),
    Object.entries(starters?.messages ?? {}).map(([label, message]) =>
      h("button.option", { onclick: () => run("send", { message }) }, h("strong", label), h("span", message))));
}

const values = (label, masks) => masks.length > 0 &&
  h("p.values", h("strong", label), masks.map(([side, value]) => h("span", h("code", value), ` in the ${SIDES[side].toLowerCase()}`)));

function comparison({ was, side }) {
  if (was.change === "same") return h("p.unchanged", "Same as before");
  return h(`details.was.${was.change}`, { open: was.change === "changed" },
    h("summary", was.change === "changed" ? "Changed" : "Same verdicts, other words"),
    values("No longer masked", was.unmasked),
    values("Now masked", was.masked),
    h(".pills", h("strong", "Before"), verdicts({ ...was, side })),
    h("p.text", { dir: "auto" }, was.reply));
}

function retry(turn) {
  const note = trouble(turn.trouble);
  const more = { symbol: "again", disabled: state.chat.busy, "data-key": `retry ${turn.id}` };
  note.append(button("", "Try again", () => run("again", { turn: turn.id }), more));
  return note;
}

function exchange(turn) {
  const select = () => update({ selected: turn.id });
  return h("article.exchange", { "data-turn": turn.id, onclick: select },
    turn.side && h("small", `A case for the ${SIDES[turn.side].toLowerCase()} side`),
    h("p.text.said", { dir: "auto" }, turn.message),
    turn.running ? [h("p.text.reply.writing", { dir: "auto" }), h("small.waiting")] : [
      turn.reply && h("p.text.reply", { dir: "auto" }, turn.reply),
      turn.trouble && retry(turn),
      turn.pending.length > 0 && approval(turn),
      h("button.pills", { "data-key": `turn ${turn.id}`, title: "Lay this turn open", onclick: () => update({ view: "turn" }) }, verdicts(turn)),
      turn.was && comparison(turn),
    ]);
}

/** The running turn's text so far, and what it is waiting for once that takes a while. */
function showLive() {
  const { live, chat } = state;
  if (!live) return;
  const waiting = live.seconds >= 2 ? `Waiting for ${live.waiting_for}, ${Math.floor(live.seconds)} s` : "";
  list.querySelector(".writing")?.replaceChildren(live.text);
  list.querySelector(".waiting")?.replaceChildren(chat.stopping ? `Stopping ${live.waiting_for}…` : waiting);
}

function replayed() {
  const { turns, busy, to_replay } = state.chat;
  const compared = turns.filter((turn) => turn.was);
  const changed = compared.filter((turn) => turn.was.change === "changed").length;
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
  const { turns, busy, stopping } = state.chat;
  bar();
  following(() => fill(list, turns.length ? [turns.map(exchange), replayed()] : welcome()));
  mark();
  list.ariaBusy = $("#send").hidden = busy;
  Object.assign($("#stop"), { hidden: !busy, disabled: stopping });
});
on(["live"], () => state.live && following(showLive));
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
