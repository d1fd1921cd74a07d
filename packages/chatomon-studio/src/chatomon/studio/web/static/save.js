// Shows a test before it is written, since it holds the conversation's text.

import { button, dialog, fill, h, python, toast } from "./dom.js";
import { ask, state } from "./store.js";

function notes({ live, passes, tuning, failure }) {
  const note = (tone, ...text) => h(`p.note.${tone}`, text);
  const source = state.atom.policy ?? "your code";
  return [
    passes && note("good", `It passes against ${source}, and runs offline.`),
    live && note("info", "An orbital that ran calls a model, so this test runs only with ", h("code", "pytest --call-models"), "."),
    tuning.length > 0 && note("warn",
      h("strong", `This test ${passes === false ? "depends" : "may depend"} on tuning that is not in ${source}: `),
      `${tuning.join("; ")}. ${state.atom.policy ? "Save it" : "Copy it"} from Tune.`),
    failure && h("details", { open: !tuning.length }, h("summary", `It fails against ${source} as it is`), h("pre", failure)),
  ];
}

/** `turn` is an id, or null for the whole conversation. */
export async function saveTest(turn) {
  let preview;
  try {
    preview = await ask("preview", { turn });
  } catch (error) {
    return toast(error.message, "bad");
  }
  const path = h("input", { value: preview.path, spellcheck: false, autocomplete: "off" });
  const file = h(".stack");
  const refusal = h("p.note.bad", { role: "alert", hidden: true });
  const show = () => fill(file, notes(preview), python(preview.code));
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      // Another folder changes one line, the way to the user's module.
      if (path.value !== preview.path) show((preview = await ask("preview", { turn, path: path.value })));
      await ask("save", { turn, path: preview.path, code: preview.code });
      shown.close();
      toast(`Saved ${preview.path}`);
    } catch (error) {
      Object.assign(refusal, { textContent: error.message, hidden: false });
    }
  };
  show();
  const shown = dialog(`Save the ${turn ? "turn" : "conversation"} as a test`, h("form", { onsubmit },
    h(".scroll",
      h("label.field", h("span", "File"), path, h("small", "It holds the conversation's text as it was written, before any mask. Read it first.")),
      file),
    h("footer", refusal, button("", "Cancel", () => shown.close()), h("button.primary", "Save"))));
}
