// Editing a queued request as text. An edit lasts until it is sent or discarded, whatever else is opened. The
// tab's session storage carries it over a reload.
import { h } from './dom.js';
import { fromEditor, reveal, toEditor, usesCrlf } from './editable.js';

const SAVED = 'keygate.edit.';
const editors = new Map();

// Pasted text can hold invisible characters too. Setting the field's value would lose what can be undone.
function revealInserted(event) {
  const text = event.data?.replaceAll('\r\n', '\n');
  if (!text || !event.cancelable || reveal(text) === text) return;
  event.preventDefault();
  document.execCommand('insertText', false, reveal(text));
}

function hints(item) {
  return [
    item.mail?.attachments.length > 0 && 'Its attachments are kept. ',
    item.mail?.has_html && 'Changing its text drops its HTML version. ',
    usesCrlf(item.editable) && 'Lines end in CRLF, and stay that way. ',
    'An invisible character is written like ⟦U+200B⟧; delete that to remove it. The policy judges the edit afresh.',
  ].filter(Boolean);
}

class Editor {
  #id;
  #draft;
  #area = h('textarea', {
    id: 'edit',
    rows: 14,
    dir: 'ltr',
    spellcheck: 'false',
    autocapitalize: 'off',
    autocorrect: 'off',
    'aria-describedby': 'edit-hint',
    'data-key': 'e',
    onbeforeinput: revealInserted,
    oninput: () => this.#save(),
  });

  /** `draft` is { original, hint, label, text }. */
  constructor(id, draft) {
    this.#id = id;
    this.#draft = draft;
    this.#area.value = draft.text;
    this.element = h(
      'div.editor',
      h('label', { for: 'edit' }, draft.label),
      this.#area,
      h('p.hint', { id: 'edit-hint' }, draft.hint),
    );
  }

  /** The edited text, or null if nothing was changed. */
  get change() {
    const { original } = this.#draft;
    const text = fromEditor(this.#area.value, original);
    return text === original ? null : text;
  }

  #save() {
    try {
      sessionStorage.setItem(SAVED + this.#id, JSON.stringify({ ...this.#draft, text: this.#area.value }));
    } catch {
      sessionStorage.removeItem(SAVED + this.#id); // too large; leaving the page still asks first
    }
  }

  focus() {
    this.#area.setSelectionRange(0, 0);
    this.#area.focus();
    this.element.scrollIntoView({ block: 'nearest' });
  }
}

export function editorOf(id) {
  const saved = !editors.has(id) && sessionStorage.getItem(SAVED + id);
  if (saved) editors.set(id, new Editor(id, JSON.parse(saved)));
  return editors.get(id);
}

export function startEditing(item) {
  const label = item.mail ? 'Edit the mail' : 'Edit the body';
  const draft = { original: item.editable, label, hint: hints(item), text: toEditor(item.editable) };
  editors.set(item.id, new Editor(item.id, draft));
}

export function stopEditing(id) {
  editors.delete(id);
  sessionStorage.removeItem(SAVED + id);
}

export function forgetEdits() {
  editors.clear();
  sessionStorage.clear();
}

addEventListener('beforeunload', (event) => {
  if ([...editors.values()].some((editor) => editor.change !== null)) event.preventDefault();
});
