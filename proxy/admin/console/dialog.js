// Modal questions. The browser's <dialog> holds the focus, closes on Escape, and gives the focus back.
import { h } from './dom.js';

function show(title, content, buttons) {
  const form = h('form', h('h2', { id: 'dialog-title' }, title), content, h('footer', buttons));
  const dialog = h('dialog', { 'aria-labelledby': 'dialog-title' }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    let answer = null;
    form.onsubmit = (event) => {
      event.preventDefault();
      answer = Object.fromEntries(new FormData(form));
      dialog.close();
    };
    dialog.onclose = () => {
      dialog.remove();
      resolve(answer);
    };
  });
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
}

/**
 * Resolves to the values of the fields in `content`, or to null if it is cancelled. Enter in a field confirms it
 * only if it is not `guarded`; see keys.js.
 */
export function ask(title, content, verb, { look = 'primary', guarded = true } = {}) {
  return show(title, content, [
    h('button.button.plain', { type: 'button', onclick: closeDialogs }, 'Cancel'),
    h(`button.button.${look}`, { 'data-key': 'Ctrl+Enter', 'data-guarded': guarded }, verb),
  ]);
}

export function tell(title, content) {
  return show(title, content, h('button.button.plain', 'Close'));
}
