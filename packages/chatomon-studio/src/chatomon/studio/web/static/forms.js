// Dialogs for an orbital's settings. The server reads the fields from its constructor.

import { button, dialog, h } from "./dom.js";
import { act, ask, state } from "./store.js";
import { SIDES } from "./words.js";

const HINTS = { lines: "One per line.", json: "As JSON." };

function control({ kind, value, choices, hidden, name }) {
  const shared = { name, value, placeholder: hidden ? "Not shown, as it may be secret. Type to replace it." : "" };
  if (kind === "choice" || kind === "switch") {
    const options = kind === "switch" ? [...choices, "false", "true"] : choices;
    return h("select", { name, value }, [...new Set([...options, value])].map((each) => h("option", { value: each }, each || "not set")));
  }
  if (kind === "number") return h("input", { ...shared, inputMode: "decimal", autocomplete: "off" });
  return h("textarea", { ...shared, rows: 1, dir: "auto", spellcheck: false });
}

/** `submit` is given the fields that were edited, so that the others keep their exact values. */
function settingsDialog(title, { about, fields: every }, verb, submit, isNew) {
  const fields = every.filter((field) => field.kind !== "code");
  const inCode = every.filter((field) => field.kind === "code").map((field) => field.name + (field.set ? " (set)" : ""));
  const controls = new Map(fields.map((field) => [field, control(field)]));
  const initial = new Map(fields.map((field) => [field, controls.get(field).value]));
  const row = (field) => h(`label.field.${field.kind}`,
    h("code", field.name, isNew && field.required && h("span.faint", " (required)")),
    controls.get(field),
    h("small", [field.help.replaceAll("`", ""), HINTS[field.kind]].filter(Boolean).join(" ")));
  const [own, common] = [false, true].map((wanted) => fields.filter((field) => field.common === wanted));
  const refusal = h("p.note.bad", { role: "alert", hidden: true });
  const apply = h("button.primary", verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    const entered = fields.filter((field) => controls.get(field).value !== initial.get(field) || (isNew && field.required));
    apply.disabled = true;
    try {
      await submit(Object.fromEntries(entered.map((field) => [field.name, controls.get(field).value])));
      shown.close();
    } catch (error) {
      Object.assign(refusal, { textContent: error.message, hidden: false });
      apply.disabled = false;
    }
  };
  const shown = dialog(title, h("form", { onsubmit },
    h(".scroll",
      about && h("p.faint", about.replaceAll("`", "")),
      own.length > 0 && h(".fields", own.map(row)),
      inCode.length > 0 && h("p.faint", `Only in code: ${inCode.join(", ")}.`),
      h("details", { open: !own.length }, h("summary", "Name, timeout and errors"), h(".fields", common.map(row)))),
    h("footer", refusal, button("", "Cancel", () => shown.close()), apply)));
}

export function editOrbital(key) {
  const orbital = state.atom.orbitals[key];
  settingsDialog(orbital.name, orbital, "Apply", (entries) => ask("configure", { key, entries }), false);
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
