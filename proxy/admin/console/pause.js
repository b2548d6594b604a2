// Pausing and resuming. Pausing is at once, as it may be urgent; resuming everything asks first.
import { post } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { streamsCut } from './format.js';
import { toast } from './toast.js';
import { button } from './widgets.js';

const SLOW_MS = 300;

async function pause(target, name) {
  let dismiss = null;
  const slow = setTimeout(() => {
    dismiss = toast(`${name} is being paused. keygate has not confirmed it yet.`, { tone: 'warn' });
  }, SLOW_MS);
  try {
    toast(`${name} is paused. ${streamsCut(await post('pause', target))}`);
  } finally {
    clearTimeout(slow);
    dismiss?.();
  }
}

async function resume(target, name) {
  const { warning } = await post('resume', target);
  if (!warning) toast(`${name} is resumed.`);
}

async function resumeEverything() {
  const words =
    'Agents can send requests again. Sandboxes and secrets that were paused one by one stay paused.';
  if (await ask('Resume all traffic?', h('p', words), 'Resume')) await resume({ all: true }, 'All traffic');
}

export function everythingButton(isPaused) {
  return isPaused
    ? button('Resume', resumeEverything, { look: 'contrast', symbol: 'play', name: 'Resume all traffic' })
    : button('Pause all', () => pause({ all: true }, 'All traffic'), {
        look: 'stop',
        symbol: 'pause',
        key: 'Ctrl+.',
        guarded: true,
      });
}

/** `kind` is sandbox or credential. */
export function pauseButton(kind, name, isPaused, label = isPaused ? 'Resume' : 'Pause') {
  const action = () => (isPaused ? resume : pause)({ [kind]: name }, name);
  return button(label, action, { name: `${label} ${name}`, guarded: true, 'data-not-for': 'viewer issuer' });
}

// A pause is for the credential, so on one owner's row it reaches further than the row says.
export function pauseForAllButton(credential, isPaused) {
  const verb = isPaused ? 'Resume' : 'Pause';
  const action = async () => {
    const words = h('p', `This is for every owner’s key of ${credential}, and not only this one.`);
    if (await ask(`${verb} ${credential} for all owners?`, words, `${verb} for all`))
      await (isPaused ? resume : pause)({ credential }, credential);
  };
  return button(`${verb}…`, action, { name: `${verb} ${credential} for all owners`, 'data-not-for': 'viewer issuer' });
}
