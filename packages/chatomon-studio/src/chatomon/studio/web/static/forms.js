// Dialogs for an orbital's settings. The server reads the fields from its constructor.

import { button, dialog, h, toast } from "./dom.js";
import { act, ask, state } from "./store.js";
import { SIDES } from "./words.js";

const HINTS = { lines: "One per line.", json: "As JSON." };

/** What was typed into each form that was closed without Apply or Cancel, by tenant and title. */
const drafts = new Map();

function placeholder({ hidden, hidden_entries: count }) {
  if (count) return `What you type is added to ${count} ${count === 1 ? "entry" : "entries"} that may be secret.`;
  return hidden ? "Not shown, as it may be secret. Type to replace it." : "";
}

function control(field) {
  const { kind, value, choices, name } = field;
  const shared = { name, value, placeholder: placeholder(field) };
  if (kind === "choice" || kind === "switch") {
    const options = kind === "switch" ? [...choices, "false", "true"] : choices;
    return h("select", { name, value }, [...new Set([...options, value])].map((each) => h("option", { value: each }, each || "not set")));
  }
  if (kind === "number") return h("input", { ...shared, inputMode: "decimal", autocomplete: "off" });
  return h("textarea", { ...shared, rows: 1, dir: "auto", spellcheck: false });
}

/** `submit` is given the fields that were edited, so that the others keep their exact values. */
function settingsDialog(title, orbital, verb, submit, isNew) {
  const fields = orbital.fields.filter((field) => field.kind !== "code");
  const inCode = orbital.fields.filter((field) => field.kind === "code").map((field) => field.name + (field.set ? " (set)" : ""));
  const controls = new Map(fields.map((field) => [field.name, control(field)]));
  const initial = new Map([...controls].map(([name, each]) => [name, each.value]));
  const replacers = new Map(fields.filter((field) => field.hidden_entries).map(({ name }) => [name, h("input", { type: "checkbox" })]));
  const replaced = () => [...replacers.keys()].filter((name) => replacers.get(name).checked);
  const entries = (also) => Object.fromEntries(
    [...controls].filter(([name, each]) => each.value !== initial.get(name) || also.includes(name)).map(([name, each]) => [name, each.value]));

  const draftKey = `${state.atom.tenant} ${title}`;
  const draft = drafts.get(draftKey);
  drafts.delete(draftKey);
  for (const [name, each] of controls) each.value = draft?.entries[name] ?? each.value;
  for (const [name, box] of replacers) box.checked = Boolean(draft?.replaced.includes(name));

  const row = (field) => [
    h(`label.field.${field.kind}`,
      h("code", field.name, isNew && field.required && h("span.faint", " (required)")),
      controls.get(field.name),
      h("small", [field.help.replaceAll("`", ""), HINTS[field.kind]].filter(Boolean).join(" "))),
    replacers.has(field.name) && h("label.replace", replacers.get(field.name), `Drop what ${field.name} holds now`),
  ];
  const [own, common] = [false, true].map((wanted) => fields.filter((field) => field.common === wanted));
  const refusal = h("p.note.bad", { role: "alert", hidden: true });
  const apply = h("button.primary", verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    const required = fields.filter((field) => isNew && field.required).map((field) => field.name);
    apply.disabled = true;
    try {
      await submit(entries([...required, ...replaced()]), replaced());
      shown.close("done");
    } catch (error) {
      Object.assign(refusal, { textContent: error.message, hidden: false });
      apply.disabled = false;
    }
  };
  const shown = dialog(title, h("form", { onsubmit },
    h(".scroll",
      draft && h("p.note.info", "This is what you had typed. Cancel discards it."),
      orbital.about && h("p.faint", orbital.about.replaceAll("`", "")),
      own.length > 0 && h(".fields", own.map(row)),
      inCode.length > 0 && h("p.faint", `Only in code: ${inCode.join(", ")}.`),
      h("details", { open: !own.length || common.some(({ name }) => draft && name in draft.entries) },
        h("summary", "Name, timeout and errors"), h(".fields", common.map(row)))),
    h("footer", refusal, button("", "Cancel", () => shown.close("done")), apply)));
  shown.addEventListener("close", () => {
    const typed = { entries: entries(replaced()), replaced: replaced() };
    if (shown.returnValue === "done" || !Object.keys(typed.entries).length) return;
    drafts.set(draftKey, typed);
    toast("Not applied. The form keeps what you typed.", "", button("", "Reopen", () => settingsDialog(title, orbital, verb, submit, isNew)));
  });
}

export function editOrbital(key) {
  const orbital = state.atom.orbitals[key];
  settingsDialog(orbital.name, orbital, "Apply", (entries, replaced) => ask("configure", { key, entries, replaced }), false);
}

export async function addOrbital(side) {
  const serves = (orbital) => orbital.sides.includes(side);
  const here = state.atom.chains[side].flat().map((slot) => slot.key);
  const elsewhere = Object.entries(state.atom.orbitals).filter(([key, orbital]) => serves(orbital) && !here.includes(key));
  const option = (name, about, choose) =>
    h("button.option", { onclick: () => (shown.close(), choose()) }, h("strong", name), h("span", about.replaceAll("`", "")));
  const builtIns = (await ask("catalogue")).filter(serves).map((each) =>
    option(each.kind, each.about, () => settingsDialog(each.kind, each, "Add", (entries) => ask("add", { side, kind: each.kind, entries }), true)));
  const shown = dialog(`Add to ${SIDES[side].toLowerCase()}`, h(".scroll",
    h(".options", builtIns),
    elsewhere.length > 0 && [
      h("h3", "Or one that serves another side"),
      h(".options", elsewhere.map(([key, { name, about }]) => option(name, about, () => act("place", { side, key })))),
    ]));
}
