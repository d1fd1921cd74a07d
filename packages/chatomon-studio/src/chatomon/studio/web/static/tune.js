// The four chains and the instructions. A change stays in the studio until it is saved or pasted.

import { $, button, dialog, fill, h, iconButton, python, segments, toast } from "./dom.js";
import { addOrbital, editOrbital } from "./forms.js";
import { savePolicy } from "./policy.js";
import { act, ask, on, run, state, update } from "./store.js";
import { pill, SIDES } from "./words.js";

const MODES = { on: "On", shadow: "Shadow", off: "Off" };
const PURPOSES = {
  input: "The user's message, before the model reads it",
  tool_call: "Each call, before the tool runs",
  tool_result: "Each result, before the model reads it",
  output: "Each draft, before the user sees it",
};

/** A box that keeps what is being typed while the rest of the pane is drawn again. */
function editor(label, placeholder, apply) {
  let applied = "";
  const box = h("textarea", { "aria-label": label, "data-key": label, placeholder, rows: 1, dir: "auto", oninput: () => refresh() });
  const confirm = button(".primary", "Apply", () => apply(box.value), { "aria-label": `Apply ${label.toLowerCase()}` });
  const refresh = () => (confirm.hidden = box.value === applied);
  const element = h(".editor", box, confirm);
  return (value) => {
    if (box.value === applied) box.value = value;
    applied = value;
    refresh();
    return element;
  };
}

const spelled = (metadata) => (Object.keys(metadata).length ? JSON.stringify(metadata) : "");
const instructions = editor("Instructions", "None", (text) => act("instruct", { instructions: text }));
const metadata = editor("Metadata", '{"tenant": "acme"}', (text) => {
  try {
    const parsed = JSON.parse(text.trim() || "{}");
    $("[aria-label=Metadata]").value = spelled(parsed);
    act("metadata", { metadata: parsed });
  } catch {
    toast("Metadata must be a JSON object.", "bad");
  }
});

function arrows(side, key, what, place, count, whole_stage) {
  // At an end, an arrow only looks disabled, so that the keyboard's focus stays on it.
  const arrow = (name, by, atEnd) => iconButton(name, `Move ${what} ${name}`,
    () => atEnd || act("move", { side, key, by, whole_stage }), { "aria-disabled": atEnd, "data-repeats": "", "data-key": `${side} ${key} ${whole_stage} ${name}` });
  return h(".arrows", arrow("up", -1, place === 0), arrow("down", 1, place === count - 1));
}

function slotRow(side, slot, ...position) {
  const { key } = slot;
  const orbital = state.atom.orbitals[key];
  const tags = [
    slot.added && pill("info", "added"),
    orbital.changed.length > 0 && pill("info", "edited"),
    slot.conditional && pill("plain", "conditional"),
    slot.by_sentence && pill("plain", "by sentence"),
    orbital.calls_model && pill("plain", "calls a model"),
  ];
  return h(`.slot.${slot.mode}`, { "data-orbital": orbital.name },
    arrows(side, key, orbital.name, ...position),
    h(".about", h("span.name", orbital.name, tags), h("small", orbital.about.replaceAll("`", "") || orbital.kind)),
    h(".controls",
      segments(`${orbital.name} on ${side}`, MODES, slot.mode, (mode) => act("switch", { side, key, mode })),
      iconButton("settings", `Settings of ${orbital.name}`, () => editOrbital(key), { "data-key": `${side} ${key} settings` }),
      slot.added && iconButton("close", `Remove ${orbital.name}`, () => act("remove", { side, key }))),
    slot.advice && h("p.note.warn", slot.advice));
}

function chain([side, stages]) {
  const stageRows = (stage, place) => stage.length === 1 ? slotRow(side, stage[0], place, stages.length, true) : h(".parallel",
    h("header", arrows(side, stage[0].key, "the group", place, stages.length, true), h("small", "In parallel")),
    stage.map((slot, n) => slotRow(side, slot, n, stage.length, false)));
  return h("section.group", { "aria-label": `${SIDES[side]} orbitals` },
    h("header", h("h3", SIDES[side]), h("small", side.startsWith("tool") && state.atom.stand_in ? "Idle here, since the stand-in calls no tool" : PURPOSES[side]),
      button(".quiet", "Add", () => addOrbital(side), { symbol: "plus", "data-key": `add ${side}` })),
    stages.length > 0 && h(".card", stages.map(stageRows)));
}

async function showCode() {
  const code = await ask("export");
  const copy = () => navigator.clipboard.writeText(code).then(() => (shown.close(), toast("Copied.")));
  const shown = dialog("Your tuning as Python",
    h(".scroll",
      h("p", "Paste this below the definition of ", h("code", state.atom.target), ", and above any call of ", h("code", "build()"),
        ". The name then stands for the tuned atom."),
      python(code)),
    h("footer", button(".primary", "Copy", copy)));
}

async function reset() {
  if (await act("reset")) toast("The tuning is reset.", "", button("", "Undo", () => act("undo"), { "data-key": "undo reset" }));
}

function tenants() {
  const { tenants, tenant, metadata } = state.atom;
  const onchange = ({ target }) => act("metadata", { metadata: { ...metadata, tenant: target.value || undefined } });
  return tenants.length > 0 && h("section.group",
    h("header", h("h3", "Tenant"), h("small", "Whose rules apply in the chat, and below")),
    h("select", { "aria-label": "Tenant", "data-key": "tenant", value: tenant ?? "", onchange },
      h("option", { value: "" }, "The base policy"), tenants.map((name) => h("option", { value: name }, name))));
}

function render() {
  const { atom, chat } = state;
  const untuned = { disabled: !atom.changes.length };
  const replay = () => run("replay").then(() => matchMedia("(min-width: 860px)").matches || update({ view: "chat" }));
  fill($("#tune"),
    h(".bar", h("h2", "Tune"),
      iconButton("undo", "Undo the last change", () => act("undo"), { disabled: !atom.can_undo, "data-repeats": "" }),
      button(".quiet", "Reset", reset, { disabled: !atom.changes.length && !atom.tuning_error }),
      atom.policy ? button("", "Save to file", savePolicy, { symbol: "file", ...untuned }) : button("", "As Python", showCode, { symbol: "code", ...untuned }),
      button(".primary", "Replay", replay, { symbol: "again", disabled: chat.busy || !chat.turns.length })),
    h(".scroll", { "data-key": "tune" },
      tenants(),
      h("section.group", h("header", h("h3", "Instructions")), instructions(atom.instructions)),
      Object.entries(atom.chains).map(chain),
      h("section.group", h("header", h("h3", "Metadata"), h("small", "What orbitals get as ctx.metadata")), metadata(spelled(atom.metadata)))),
    atom.changes.length > 0 && h("p.changes", h("strong", `Not in ${atom.policy ?? "your code"}: `), atom.changes.join("; ")));
}

on(["atom", "chat"], render);
