// Keyboard shortcuts. A control names its own with data-key, so a key works only while its control is shown.
//
// People type into the page when they believe that a field has the focus. So nothing that is typed as text may
// approve, pause or revoke: those shortcuts need Ctrl, and their buttons take Enter or Space only after Tab.
import { tell } from './dialog.js';
import { h } from './dom.js';
import { toast } from './toast.js';

const TYPING_PAUSE_MS = 1000;

const HELP = [
  [['1', '2', '3', '4', '5'], 'Go to a view'],
  [['j', 'k'], 'Next and previous request'],
  [['Ctrl', 'Enter'], 'Approve, or confirm a dialog'],
  [['g'], 'Approve with a standing grant'],
  [['e'], 'Edit a queued request'],
  [['r'], 'Reject'],
  [['w'], 'Show the whole request'],
  [['/'], 'Filter'],
  [['f'], 'Freeze the traffic'],
  [['Ctrl', '.'], 'Pause everything'],
  [['Esc'], 'Leave a field or a dialog'],
];

let typingUntil = 0;
let hasLostText = false;
let reachedByTab = null;

export function showKeys() {
  const row = ([keys, words]) =>
    h(
      'div',
      h(
        'dt',
        keys.map((key) => h('kbd', key)),
      ),
      h('dd', words),
    );
  return tell('Keyboard', h('dl.keys', HELP.map(row)));
}

function controlFor(key) {
  const scope = document.querySelector('dialog[open]') ?? document;
  const controls = scope.querySelectorAll(`[data-key="${CSS.escape(key)}"]`);
  return [...controls].find((each) => each.getClientRects().length > 0);
}

function operate(control, event) {
  event.preventDefault();
  if (event.repeat) return;
  if (control.matches('input, textarea')) control.focus();
  else control.click();
}

// In a field, Enter presses its form's button.
function pressesGuardedButton({ key, target }) {
  if (target.matches('[data-guarded]')) return (key === 'Enter' || key === ' ') && target !== reachedByTab;
  return key === 'Enter' && target.matches('input, select') && target.form?.querySelector('[data-guarded]');
}

// A letter that is no shortcut shows that someone is writing, so the letters after it are none either.
function onCharacter(event) {
  const control = event.timeStamp >= typingUntil && controlFor(event.key);
  hasLostText = !control && (hasLostText || event.key !== ' ');
  if (control) operate(control, event);
  else typingUntil = event.timeStamp + TYPING_PAUSE_MS;
}

function forgetTyping() {
  typingUntil = 0;
  hasLostText = false;
}

// After text that went nowhere, Ctrl+Enter is meant for a dialog that never opened, such as that of Reject.
function confirmsLostText({ key, target }) {
  return key === 'Enter' && hasLostText && !target.matches('textarea') && !document.querySelector('dialog[open]');
}

function onKeyDown(event) {
  const { key, target } = event;
  if (!key || event.altKey || event.isComposing) return;
  if (event.ctrlKey || event.metaKey) {
    const control = controlFor(`Ctrl+${key}`);
    if (control && confirmsLostText(event)) {
      event.preventDefault();
      toast('Nothing was approved, since you were typing. Press Esc first.', { tone: 'warn' });
    } else if (control) {
      operate(control, event);
    }
    return;
  }
  if (pressesGuardedButton(event)) event.preventDefault();
  if (key !== 'Shift') reachedByTab = null;
  if (key === 'Escape') forgetTyping();
  if (document.querySelector('dialog[open]')) return;
  if (!target.matches('input, textarea, select')) {
    if (key.length === 1) onCharacter(event);
  } else if (key === 'Escape') {
    target.blur();
  }
}

function onKeyUp({ key, target }) {
  if (key === 'Tab') reachedByTab = target;
}

export function listenToKeys() {
  addEventListener('keydown', onKeyDown);
  addEventListener('keyup', onKeyUp);
  addEventListener('pointerdown', () => {
    forgetTyping();
    reachedByTab = null;
  });
}
