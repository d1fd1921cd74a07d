import { $, fill, h, icon, toast } from "./dom.js";
import { on, refresh, state, update } from "./store.js";
import "./chat.js";
import "./turn.js";
import "./tune.js";
import "./evaluate.js";

const root = document.documentElement;
const tabs = document.querySelectorAll("[data-show]");
const wide = matchMedia("(min-width: 860px)");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let reloads;

function showView() {
  // Where there is room, the chat is always in sight, with the turn beside it.
  const view = wide.matches && state.view === "chat" ? "turn" : state.view;
  document.body.dataset.view = view;
  for (const tab of tabs) tab.setAttribute("aria-current", tab.dataset.show === view);
}

function showAtom() {
  const { atom } = state;
  document.title = `${atom.name} · chatomon studio`;
  $("#atom-name").textContent = atom.name;
  $("#atom-source").textContent = [atom.target, atom.tenant, atom.stand_in ? "no model" : atom.connector].filter(Boolean).join(" · ");
  Object.assign($("#change-count"), { textContent: atom.changes.length, hidden: !atom.changes.length });
  if (atom.reloads > reloads) toast(atom.policy ? "Reloaded your files." : "Reloaded your code.");
  reloads = atom.reloads;
  const banner = (tone, title, text) => h(`p.note.${tone}`, h("strong", title), " ", text);
  fill($("#banners"),
    !state.online && banner("bad", "The studio has stopped.", "Start it again, and open the address that it prints."),
    atom.load_error && banner("bad", "The last good atom keeps running.", h("code", atom.load_error)),
    atom.tuning_error && banner("warn", "Your tuning does not fit the new code, and is set aside until it does.", atom.tuning_error));
}

function showTheme() {
  root.dataset.theme = localStorage.theme ?? (prefersDark.matches ? "dark" : "light");
  update({ dark: root.dataset.theme === "dark" });
}

/** By the second click of a double click, another button may be under the pointer: Stop, or the next Approve. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button:not([data-repeats])")) return;
  event.preventDefault();
  event.stopPropagation();
}

$("#theme").append(icon("theme"));
$("#theme").onclick = () => {
  localStorage.theme = state.dark ? "light" : "dark";
  showTheme();
};
prefersDark.onchange = showTheme;
showTheme();

for (const tab of tabs) tab.onclick = () => update({ view: tab.dataset.show });
onunhandledrejection = (event) => toast(event.reason.message, "bad");
for (const type of ["mousedown", "click"]) addEventListener(type, ignoreSecondClick, { capture: true });
wide.onchange = showView;
on(["view"], showView);
on(["atom", "online"], showAtom);
showView();
refresh();
