// The only way that this page makes elements. A string child is always a text node.

export const $ = (selector) => document.querySelector(selector);

/** h("button.primary", { onclick }, "Send"). The properties may be left out. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  element.append(...present(rest));
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

const keyed = (parent, key) => parent.querySelector(`[data-key="${CSS.escape(key)}"]`);

/** The key of a control that has lost the focus only by being disabled for a while. */
const awaited = new WeakMap();

/** Replaces an element's children. Focus and scrolling stay with whatever has the same data-key. */
export function fill(parent, ...children) {
  const active = document.activeElement;
  const focused = active === document.body ? awaited.get(parent) : parent.contains(active) && active.dataset.key;
  const scrolled = [...parent.querySelectorAll(".scroll[data-key]")].map((area) => [area.dataset.key, area.scrollTop]);
  parent.replaceChildren(...present(children));
  for (const [key, top] of scrolled) keyed(parent, key)?.scrollTo({ top });
  const control = focused && keyed(parent, focused);
  if (control) control.focus({ preventScroll: true });
  awaited.set(parent, control?.disabled && focused);
}

const ICONS = {
  up: "M4 10l4-4 4 4",
  down: "M4 6l4 4 4-4",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  again: "M13 8a5 5 0 1 1-1.6-3.7L13 6M13 2.5V6H9.5",
  undo: "M5.5 3.5L2.5 6.5l3 3M2.5 6.5H10a3.2 3.2 0 0 1 0 6.4H7",
  save: "M6 2h4M6.5 2v4L3 12.5a1 1 0 0 0 .9 1.5h8.2a1 1 0 0 0 .9-1.5L9.5 6V2M4.7 10h6.6",
  file: "M9 2H4.5a1 1 0 0 0-1 1v10a1 1 0 0 0 1 1h7a1 1 0 0 0 1-1V5.5L9 2v3.5h3.5",
  code: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  settings: "M2 5h6M12 5h2M2 11h2M8 11h6M8 5a2 2 0 1 0 4 0 2 2 0 0 0-4 0M4 11a2 2 0 1 0 4 0 2 2 0 0 0-4 0",
  theme: "M8 2a6 6 0 1 0 6 6.5A4.5 4.5 0 0 1 8 2z",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export const iconButton = (name, label, onclick, more = {}) =>
  h("button.icon", { type: "button", title: label, "aria-label": label, "data-key": label, onclick, ...more }, icon(name));

export const button = (spec, label, onclick, { symbol, ...more } = {}) =>
  h(`button${spec}`, { type: "button", "data-key": label, onclick, ...more }, symbol && icon(symbol), h("span", label));

/** Buttons of which one is pressed. `options` maps values to labels. */
export const segments = (label, options, chosen, choose) =>
  h(".segments", { role: "group", "aria-label": label },
    Object.entries(options).map(([value, text]) =>
      h("button", {
        type: "button",
        "aria-pressed": value === String(chosen),
        "data-key": `${label} ${value}`,
        "data-value": value,
        onclick: () => choose(value),
      }, text)));

export function dialog(title, ...content) {
  // The browser gives the focus back to the opener itself, but that may have been drawn again.
  const opener = document.activeElement.dataset.key;
  const onclose = () => {
    element.remove();
    if (opener && document.activeElement === document.body) keyed(document, opener)?.focus();
  };
  const element = h("dialog", { "aria-label": title, onclose },
    h("header", h("h2", title), iconButton("close", "Close", () => element.close())), content);
  document.body.append(element);
  element.showModal();
  element.querySelector("input, textarea, select, .option, pre")?.focus();
  return element;
}

let toastTimer;
/** `action` is a button, which ends the toast when it is pressed. */
export function toast(text, tone = "", action = null) {
  const hide = () => fill($("#toast"));
  action?.addEventListener("click", hide);
  fill($("#toast"), h("p", { className: tone }, text, action));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hide, tone || action ? 9000 : 3000);
}

const PYTHON = /("""[^]*?"""|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|(#.*)|\b(from|import|as|def|True|False|None)\b/;

export const python = (source) =>
  h("pre.python", { tabIndex: 0 },
    source.split(PYTHON).map((piece, n) => piece && (n % 4 ? h(`span.${["", "string", "comment", "keyword"][n % 4]}`, piece) : piece)));
