// Commands for the user to copy.
import { h } from "./dom.js";

// One word for a POSIX shell, whatever it holds.
export const word = (text) =>
  /^[\w./:=-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

export const command = (text) => h("pre", { tabindex: 0 }, text);
