// A case file's report, as `chatomon eval` writes it, beside its misses.

import { run } from "./chat.js";
import { $, button, fill, h } from "./dom.js";
import { act, on, starters, state, update } from "./store.js";
import { pill, plural, SIDES } from "./words.js";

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

const load = (file) => act(`cases?${new URLSearchParams({ name: file.name, with_shadows: shadows.checked })}`, file);

const invitation = () => h(".empty",
  h("h3", "Measure the chains on labelled messages"),
  h("p", "Drop a CSV or JSON Lines file here, with ", h("code", "text"), ", ", h("code", "expected"), " as allow or block, and optionally ",
    h("code", "side"), ". The cases go through the tuned chains, without the nucleus."),
  h(".buttons",
    button(".primary", "Choose a file", () => picker.click()),
    starters && button("", "Use the demo's cases", () => load(new File([starters.cases], "demo.csv")))));

const miss = ({ line, text, side, expected, decided, by }) =>
  h("button.option", { onclick: async () => (await run("open_case", { line })) && update({ view: "turn" }) },
    h("span.text", { dir: "auto" }, text),
    h("span.pills",
      pill(decided === "error" ? "warn" : "bad", decided === "error" ? "check failed" : `should ${expected}`),
      h("small", `${SIDES[side]}, line ${line}`, by && ` · ${by}`)));

function results({ missed, misses }) {
  return [
    h("iframe", { title: "Report", src: `api/report${state.dark ? "?dark" : ""}`, sandbox: "" }),
    h("aside.scroll", { "aria-label": "Misses" },
      h("h3", missed ? `${missed.toLocaleString("en")} missed` : "No misses"),
      missed > 0 && h("p.faint", missed > misses.length ? `The first ${misses.length}. ` : "", "Choose one to open it as a turn."),
      misses.map(miss)),
  ];
}

const progress = ({ done, total }) => h(".empty",
  h("progress", { value: done, max: total }), h("p", `${done.toLocaleString("en")} of ${plural(total, "case")}`));

function render() {
  const { evaluation, chat } = state;
  const idle = { disabled: chat.busy };
  fill(bar, h("h2", evaluation?.name ?? "Evaluate"),
    h("label.tick", shadows, "Count shadows"),
    evaluation && [
      button("", "Other file", () => picker.click(), idle),
      evaluation.running
        ? button("", "Stop", () => act("stop"))
        : button(".primary", "Run again", () => act("evaluate", { with_shadows: shadows.checked }), { symbol: "again", ...idle }),
    ]);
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
