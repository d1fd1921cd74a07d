// One turn, laid open.

import { $, button, fill, h, segments } from "./dom.js";
import { saveTest } from "./save.js";
import { ask, on, run, selectedTurn, state, update } from "./store.js";
import { call, outcome, pill, plural, SIDES, time, TONES, trouble } from "./words.js";

let turn = null;
let tab = "timeline";
let chosenDraft = null;

const text = (content) => h("p.text", { dir: "auto" }, content);
const labelled = (label, content) => content && h(".labelled", h("span", label), content instanceof Node ? content : text(content));

function span({ started, duration }, tone) {
  const share = (seconds) => `${(100 * seconds) / turn.duration}%`;
  return [
    h(".track", { "aria-hidden": true }, h(`i.${tone}`, { style: { left: `min(${share(started)}, 100% - 3px)`, width: share(duration) } })),
    h("span.time", time(duration)),
  ];
}

const side = (diff, which, tag) =>
  h("p.text", { dir: "auto" }, diff.map((pair) => (pair[0] === pair[1] ? pair[0] : pair[which] && h(tag, pair[which]))));

function check(result) {
  const name = h("span.name", result.name);
  if (!result.action) return h(".check.skipped", h(".row", name, h("span.verdict", "not run")));
  const tone = result.error ? "warn" : TONES[result.action];
  const verdict = result.shadow ? pill("shadow", `shadow: would ${result.action}`) : pill(tone, result.error ? `error: ${result.action}` : result.action);
  const notes = Object.entries(result.annotations).map(([key, value]) => `${key}: ${value}`);
  if (result.tokens) notes.push(`${result.tokens} tokens`);
  return h(".check", { "data-orbital": result.name },
    h(".row", name, h("span.verdict", verdict, result.reason && h("code.reason", result.reason), notes.map((note) => h("code.annotation", note))), span(result, tone)),
    result.diff && [labelled("Before", side(result.diff, 0, "del")), labelled("After", side(result.diff, 1, "ins"))],
    labelled("Guidance", result.guidance),
    labelled("Reply", result.reply),
    labelled("Error", result.error));
}

const failed = (failure) => failure && [labelled("Error", failure.cause), labelled("Place", failure.place && h("code", failure.place))];

/** How a model call ended, unless it gave a whole response. */
const ending = (draft) => (draft.failure ? pill("bad", "failed") : !draft.is_whole && !draft.rejected && pill("warn", "stopped"));

const STEPS = {
  chain: (step) => h("li.step",
    h("h3", SIDES[step.side], step.tool && h("code", step.tool)),
    h(".card", step.stages.map((stage) => (stage.length > 1 ? h(".parallel", h("small", "In parallel"), stage.map(check)) : check(stage[0]))))),

  draft: (step) => h(`li.step.draft${step.rejected ? ".rejected" : ""}`,
    h(".row", h("h3", `Draft ${step.number}`),
      h("span.verdict",
        step.rejected && pill("bad", `rejected by ${step.rejected.by}`),
        ending(step),
        step.is_supplied && pill("plain", "supplied"),
        step.truncated && pill("warn", "cut off"),
        step.tokens > 0 && h("code.annotation", `${step.tokens} tokens`)),
      !step.is_supplied && span(step, "model")),
    h(".card",
      step.text && text(step.text),
      step.calls.map(call),
      !step.text && !step.calls.length && !step.failure && h("p.faint", step.is_whole ? "Empty" : "No answer had come."),
      failed(step.failure),
      // An orbital's own guidance is beside its verdict. This is the engine's, for a bare block.
      labelled("Guidance", step.rejected?.guidance))),

  tool: (step) => h("li.step.tool",
    h(".row", h("h3", "Tool", h("code", step.name)),
      h("span.verdict", step.failure ? pill("bad", "raised") : step.result === null && pill("warn", "outcome unknown")),
      span(step, "plain")),
    h(".card", labelled("Arguments", h("code", step.arguments)), labelled("Result", step.result), failed(step.failure))),

  approval: (step) => h("li.step", h("h3", step.approved ? "You approved" : "You denied", h("code", `${step.name} ${step.arguments}`))),
};

const message = ({ role, content, unstored }) =>
  h(`.message${unstored ? ".unstored" : ""}${role.startsWith("tool") ? ".of-tool" : ""}`, h("small", role, unstored && " · never stored"), text(content));

const earlier = (messages) => messages.length > 0 && h("details", h("summary", plural(messages.length, "earlier message")), messages.map(message));

function sent(draft) {
  if (draft.is_supplied) return h("p.faint", "A cache, a hook or your own node supplied this draft. What it sent did not pass the gate.");
  const { is_known, instructions, messages, tools_off } = draft.sent;
  const left = turn.stored.held - draft.sent.earlier.length;
  return [
    draft.failure && h("p.note.bad", h("strong", "This call failed. "), draft.failure.cause),
    !draft.failure && !draft.is_whole && h("p.note.warn", "This call was stopped before the model had finished."),
    !is_known && h("p.note.warn", "This connector does not say what its framework sent. Only what the orbitals added is shown."),
    instructions.map(message),
    earlier(draft.sent.earlier),
    is_known && left > 0 && h("p.faint", `The store held ${plural(turn.stored.held, "earlier message")}: ${left} more than this call was sent.`),
    messages.map(message),
    tools_off && h("p.faint", "Tools were off for this call."),
  ];
}

function exchanged() {
  const drafts = turn.steps.filter((step) => step.kind === "draft");
  const draft = drafts.find((each) => each.number === chosenDraft) ?? drafts.at(-1);
  const choices = Object.fromEntries(drafts.map(({ number }) => [number, `Draft ${number}`]));
  const { stored } = turn;
  return h(".columns",
    h("section", { "aria-label": "Sent" },
      h("header", h("h3", "Sent to the model"),
        drafts.length > 1 && segments("Call", choices, draft.number, (number) => ((chosenDraft = Number(number)), render()))),
      draft ? sent(draft) : h("p.faint", turn.decided_by ? "The model was not called." : "No call to a model passed the gate.")),
    h("section", { "aria-label": "Stored" },
      h("header", h("h3", "Stored")),
      stored.rewritten && h("p.faint", "The framework has changed or removed earlier messages in this turn."),
      earlier(stored.earlier),
      stored.messages.length ? stored.messages.map(message) : h("p.faint", turn.trouble?.is_running ? "Not known until the run ends." : "Nothing of this turn.")));
}

function figures() {
  const { input, output, orbitals } = turn.tokens;
  const figure = (name, value) => h("", h("dt", name), h("dd", value));
  return h("dl.figures",
    !turn.side && figure("Outcome", outcome(turn)),
    figure("Time", time(turn.duration)),
    figure("In checks", time(turn.checking)),
    figure("Model tokens", input + output ? `${input} in, ${output} out` : "none counted"),
    orbitals > 0 && figure("Orbital tokens", orbitals));
}

function render() {
  const shown = selectedTurn();
  if (!shown || shown.running) {
    return fill($("#turn"), h(".empty",
      h("h3", shown ? "The turn is running" : "Each turn is laid open here"),
      h("p", "Every orbital's verdict, every draft, and what was sent beside what was stored.")));
  }
  if (turn?.id !== shown.id) return;
  const idle = { disabled: state.chat.busy };
  fill($("#turn"),
    h(".bar", h("h2", `Turn ${state.chat.turns.indexOf(shown) + 1}`),
      button(".quiet", "Run again", () => run("again", { turn: turn.id }).then(() => update({ view: "chat" })), { symbol: "again", ...idle }),
      button("", "Save as test", () => saveTest(turn.id), { symbol: "save", disabled: Boolean(turn.side) })),
    h(".scroll", { "data-key": `turn ${turn.id}` },
      h(".summary", figures(),
        !turn.side && segments("View", { timeline: "Timeline", exchanged: "Sent and stored" }, tab, (value) => ((tab = value), render()))),
      turn.trouble && tab === "timeline" && trouble(turn.trouble),
      tab === "timeline" || turn.side ? h("ol.timeline", turn.steps.map((step) => STEPS[step.kind](step))) : exchanged()));
}

on(["chat", "selected"], async () => {
  const shown = selectedTurn();
  if (shown && !shown.running) {
    const detail = await ask("turn", { turn: shown.id }).catch(() => null); // It may be gone by now.
    if (!detail || detail.running || selectedTurn()?.id !== detail.id) return;
    if (turn?.id !== detail.id) chosenDraft = null;
    turn = detail;
  }
  render();
});
