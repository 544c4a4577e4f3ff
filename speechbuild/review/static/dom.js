// Makes elements and words. A string child becomes a text node, so users' text is never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function button(label, onclick, className = "") {
  return element("button", { type: "button", onclick, className }, ...[label].flat());
}

/** Returns users' text, which then cannot turn the words around it right to left. */
export const isolated = (text) => element("bdi", {}, text ?? "");

export const number = (value) => value.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds >= 3600) return `${number(Number((seconds / 3600).toFixed(2)))} h`;
  if (seconds >= 100) return `${(seconds / 60).toFixed(1)} min`;
  return `${seconds.toFixed(1)} s`;
}

/** Shows a dialog, and resolves to whether it was confirmed. */
export function confirmed(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** Shows an error until the next success, or hides it. */
export function alarm(message) {
  byId("alert").textContent = message;
  byId("alert").hidden = !message;
}

export function announce(...words) {
  byId("status").replaceChildren(...words);
}
