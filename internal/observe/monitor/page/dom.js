// Changes the document as little as possible. Outside text only ever enters it as text.

export const byId = (id) => document.getElementById(id);
export const fromTemplate = (id) => document.importNode(byId(id).content.firstElementChild, true);

// isSelected tells whether the reader has selected any text of the node.
export function isSelected(node) {
  const selection = getSelection();
  return selection.rangeCount > 0 && !selection.getRangeAt(0).collapsed && selection.getRangeAt(0).intersectsNode(node);
}

// setText leaves selected text as it is, so that it can be copied.
export function setText(element, text) {
  if (element.textContent !== text && !isSelected(element)) element.textContent = text;
}

export function setAttribute(element, name, value) {
  if (element.getAttribute(name) !== value) element.setAttribute(name, value);
}

export function append(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

// showCommands sets what stands between backquotes as code.
export function showCommands(element, text) {
  const parts = text.split(/`([^`]+)`/);
  if (element.textContent === parts.join("")) return;
  element.replaceChildren();
  parts.forEach((part, i) => append(element, i % 2 ? "code" : "span", part));
}
