// Shows what the tuning would change in the policy file, and saves it there.

import { button, dialog, fill, h, toast } from "./dom.js";
import { ask, state } from "./store.js";

const SIGNS = { same: " ", removed: "−", added: "+" };

const line = ({ kind, number, text }) => h(`.line.${kind}`, h("span", number), h("span", SIGNS[kind]), h("code", text));

function reach() {
  const { tenants, tenant } = state.atom;
  if (tenant !== null) return `This changes the rules for ${tenant} only. `;
  return tenants.length ? "This changes the base policy, and with it each tenant that does not set the same thing. " : "";
}

export async function savePolicy() {
  const { policy } = state.atom;
  let edit = await ask("policy_diff");
  const diff = h(".stack");
  const refusal = h("p.note.bad", { role: "alert", hidden: true });
  const save = button(".primary", "Save", async () => {
    save.disabled = true;
    try {
      await ask("save_policy", { digest: edit.digest });
      shown.close();
      toast(`Saved ${policy}`);
    } catch (error) {
      Object.assign(refusal, { textContent: error.message, hidden: false });
      edit = await ask("policy_diff").catch(() => edit);
      show();
    }
  });
  const show = () => {
    fill(diff, h("p.faint", edit.hunks.length ? [reach(), "Comments and all other lines stay as they are."] : "The file needs no change."),
      edit.hunks.map((hunk) => h(".diff", hunk.map(line))),
      edit.hunks.flat().some(({ text }) => text.includes("[hidden]")) && h("p.faint", "[hidden] stands for a value that may be secret. The file gets the value itself."));
    save.disabled = !edit.hunks.length;
  };
  show();
  const shown = dialog(`Save to ${policy}`, h(".scroll", diff), h("footer", refusal, button("", "Cancel", () => shown.close()), save));
}
