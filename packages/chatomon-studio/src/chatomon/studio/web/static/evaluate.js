// A case file's report, as `chatomon eval` writes it, beside its misses.

import { $, button, dialog, fill, h } from "./dom.js";
import { act, on, run, starters, state, update } from "./store.js";
import { pill, plural, SIDES } from "./words.js";

const TONES = { wrongly_allowed: "bad", wrongly_blocked: "warn", not_masked: "info", error: "plain" };
const FEW_MISSES = 20;

const pane = $("#evaluate");
const shadows = h("input", { type: "checkbox", "data-key": "shadows" });
const picker = h("input", {
  type: "file",
  hidden: true,
  accept: ".csv,.tsv,.jsonl,.ndjson,.json",
  onchange: () => load(picker.files[0]).then(() => (picker.value = "")),
});
const [bar, body] = [h(".bar"), h(".evaluation")];
let shownReport;
/** The file that this page has loaded last. */
let loadedFile;

async function load(file) {
  const query = { name: file.name, modified: file.lastModified, with_shadows: shadows.checked };
  if (await act(`cases?${new URLSearchParams(query)}`, file)) loadedFile = file;
}

function confirmation(title, text, ...choices) {
  const choice = ([spec, label, action]) => button(spec, label, () => (shown.close(), action?.()));
  const shown = dialog(title, h(".scroll", text), h("footer", choices.map(choice)));
}

/** The server reads a file in the project's folder again. Any other file must come from here. */
async function runAgain() {
  const { name, path } = state.evaluation;
  const evaluate = () => act("evaluate", { with_shadows: shadows.checked });
  if (path) return evaluate();
  const held = loadedFile?.name === name && loadedFile;
  // A browser refuses to read a file that has changed since the user chose it.
  if (held && (await held.arrayBuffer().catch(() => null))) return load(held);
  confirmation(held ? `${name} has changed` : `Has ${name} changed?`,
    h("p", "The studio can read a file again by itself only if the file is in the project's folder."),
    ["", "Run the old cases", evaluate],
    [".primary", "Choose the file again", () => picker.click()]);
}

const invitation = () => h(".empty",
  h("h3", "Measure the chains on labelled messages"),
  h("p", "Drop a CSV or JSON Lines file here, with ", h("code", "text"), ", and ", h("code", "expected"), " as allow, block or mask. ",
    "The cases go through the tuned chains. No tool runs, and only judges call a model."),
  h(".buttons",
    button(".primary", "Choose a file", () => picker.click()),
    starters && button("", "Use the demo's cases", () => load(new File([starters.cases], "demo.csv")))));

const open = async (action, line) => (await run(action, { line })) && update({ view: "turn" });

const askToSend = ({ line, text }) => confirmation("Send this message to the agent?",
  [h("pre", { dir: "auto" }, text), h("p.note.warn", "This is a real turn. Your model is called, and the tools that it calls really run.")],
  ["", "Cancel"],
  [".primary", "Send it", () => open("send_case", line)]);

const miss = (each) => h(".miss",
  h("button.option", { onclick: () => open("open_case", each.line) },
    h("span.text", { dir: "auto" }, each.text),
    h("small", [`${SIDES[each.side]}, line ${each.line}`, each.tenant, each.decided].filter(Boolean).join(" · "))),
  each.can_be_sent && button(".quiet", "Send to the agent…", () => askToSend(each)));

const cause = ({ title, fault, label, count, misses }, isOpen) => h("details", { open: isOpen },
  h("summary", h("strong", title), " ", pill(TONES[fault], `${count.toLocaleString("en")} ${label.toLowerCase()}`)),
  misses.map(miss),
  count > misses.length && h("p.faint", `The other ${(count - misses.length).toLocaleString("en")} are in the report.`));

function results({ missed, causes, failure }) {
  return [
    h("iframe", { title: "Report", src: `api/report${state.dark ? "?dark" : ""}`, sandbox: "" }),
    h("aside.scroll", { "aria-label": "Misses" },
      failure && h("p.note.bad", { role: "alert" }, `The run ended early. ${failure}`),
      h("h3", missed ? `${missed.toLocaleString("en")} missed` : "No misses"),
      missed > 0 && h("p.faint", "Choose one to see it go through its chain. No tool runs."),
      causes.map((each) => cause(each, missed <= FEW_MISSES))),
  ];
}

const progress = ({ done, total }) => h(".empty",
  h("progress", { value: done, max: total }), h("p", `${done.toLocaleString("en")} of ${plural(total, "case")}`));

let shownBar;

/** The bar is drawn only when it changes, so that no click on Stop is lost while the count runs. */
function renderBar({ evaluation, chat }) {
  const wanted = JSON.stringify([evaluation?.name, evaluation?.path, evaluation?.running, chat.busy]);
  if (wanted === shownBar) return;
  shownBar = wanted;
  const idle = { disabled: chat.busy };
  fill(bar, h("h2", { title: evaluation?.path }, evaluation?.name ?? "Evaluate"),
    h("label.tick", shadows, "Count shadows"),
    evaluation && [
      button("", "Other file", () => picker.click(), idle),
      evaluation.running
        ? button("", "Stop", () => act("stop"))
        : button(".primary", "Run again", runAgain, { symbol: "again", ...idle }),
    ]);
}

function render() {
  const { evaluation } = state;
  renderBar(state);
  const report = evaluation?.report && `${evaluation.report} ${state.dark}`;
  if (report && report === shownReport) return;
  shownReport = report;
  fill(body, !evaluation ? invitation() : shownReport ? results(evaluation) : progress(evaluation));
}

pane.append(bar, body, picker);
pane.ondragover = (event) => event.preventDefault();
pane.ondrop = (event) => {
  event.preventDefault();
  if (event.dataTransfer.files.length) load(event.dataTransfer.files[0]);
};
on(["evaluation", "chat", "dark"], render);
