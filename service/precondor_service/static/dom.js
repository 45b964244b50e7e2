// File names and answers enter the page only through textContent.

export const $ = (id) => document.getElementById(id);

export function element(tag, text, attributes = {}, namespace = document.documentElement.namespaceURI) {
  const node = document.createElementNS(namespace, tag);
  node.textContent = text;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}
