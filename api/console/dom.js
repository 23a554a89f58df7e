// Builds the page from nodes. Nothing here parses markup, so what users wrote stays text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== null && value !== false)
      node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

function present(children) {
  return children.flat(Infinity).filter((child) => ![undefined, null, false].includes(child));
}

// `tag` may carry classes, as in "span.badge.warn". An attribute that is a function is a listener.
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  if (classes.length > 0) node.className = classes.join(" ");
  return fill(node, attributes, children);
}

export function svg(name, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

export function show(node, ...children) {
  node.replaceChildren(...present(children));
}

export function onSubmit(action) {
  return {
    submit(event) {
      event.preventDefault();
      action(Object.fromEntries(new FormData(event.target)));
    },
  };
}
