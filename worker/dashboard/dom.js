// Builds and updates elements. Strings only ever become text nodes or attribute values.

const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onsubmit"]);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== undefined && value !== false) set(element, name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Makes `parent` show `content`, keeping the elements that it can, and so focus, selection and typed text.
 * Siblings are matched by `data-key`, else in order. Focus follows `data-focus` if its element is rebuilt.
 * @param {HTMLElement} parent
 * @param {Child} content
 */
export function update(parent, content) {
  const focused = document.activeElement;
  const hadFocus = focused instanceof HTMLElement && parent.contains(focused);
  patchChildren(parent, nodes(content));
  if (!hadFocus || document.activeElement === focused) return;
  const twin = focused.isConnected
    ? focused
    : parent.querySelector(`[data-focus="${CSS.escape(focused.dataset.focus ?? "")}"]`);
  (twin instanceof HTMLElement ? twin : parent).focus({ preventScroll: true });
}

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child === null || child === undefined || child === "") return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/** @param {HTMLElement} element @param {string} name @param {string} value */
function set(element, name, value) {
  // The CSP refuses the attribute, but not the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** @param {Node} node */
function identity(node) {
  return node instanceof HTMLElement ? `${node.nodeName} ${node.dataset.key ?? ""}` : node.nodeName;
}

/** @param {HTMLElement} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const alike = spare.get(identity(node));
    if (alike) alike.push(node);
    else spare.set(identity(node), [node]);
  }
  const kept = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    if (old) patch(old, node);
    return old ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} old @param {Node} wanted */
function patch(old, wanted) {
  if (!(old instanceof HTMLElement && wanted instanceof HTMLElement)) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
  for (const name of HANDLERS) Object.assign(old, { [name]: wanted[name] });
  patchChildren(old, [...wanted.childNodes]);
}
