// Making and updating elements. A string only ever becomes a text node or an attribute's value.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element[name] = value;
    else if (value === true) element.setAttribute(name, '');
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

const isAttributes = (value) => value?.constructor === Object;

/** h('p.note', { id: 'x' }, 'text', child). Attributes are optional; false and null children are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(' ');
  return fill(element, isAttributes(rest[0]) ? rest.shift() : {}, rest);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

export function replace(parent, ...children) {
  parent.replaceChildren(fill(new DocumentFragment(), {}, children));
}

// These follow what the person does, and not what the server says.
const KEPT = ['open', 'aria-busy'];

function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !KEPT.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
}

function morphChildren(parent, fresh) {
  const wanted = [...fresh.childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (old) morph(old, child);
    else parent.append(child);
  });
}

/** Makes `old` look like `fresh`, in place, so that focus, selection and a click under way survive. */
export function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
  } else if (old instanceof Element) {
    copyAttributes(old, fresh);
    morphChildren(old, fresh);
  } else if (old.data !== fresh.data) {
    old.data = fresh.data;
  }
}

/** Like `replace`, by morphing. */
export function patch(parent, ...children) {
  morphChildren(parent, fill(new DocumentFragment(), {}, children));
}
