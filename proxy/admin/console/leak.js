// Pasting a string that has leaked, to learn what it is and revoke it.
import { post } from './api.js';
import { ask, tell } from './dialog.js';
import { h } from './dom.js';
import { relative, streamsCut } from './format.js';
import { line } from './text.js';
import { toast } from './toast.js';
import { trafficAddress } from './traffic-filters.js';
import { button, facts } from './widgets.js';

const STILL_VALID = 'It may still be valid at its provider: revoke it there too.';
const WORKING = ['active', 'paused', 'asleep', 'unavailable'];

// What it is, and what revoking it does.
function describe({ kind, name, credential, owner, sandbox }) {
  if (kind === 'key' && !sandbox) {
    const title = `The key ${credential}${owner ? ` of ${owner}` : ''}`;
    return [title, 'The key is erased, and every sandbox loses it.'];
  }
  if (kind === 'token') return [`The login of the sandbox ${sandbox}`, 'The sandbox ends.'];
  if (sandbox) {
    const noun = kind === 'key' ? 'captured token' : 'placeholder';
    return [`A ${noun} for ${credential}, of the sandbox ${sandbox}`, `The sandbox loses ${credential}.`];
  }
  return [`The ${kind.replace('_', ' ')} ${name}`, 'Whoever holds it is signed out.'];
}

// One link for each time that the key was stored.
function linksToUses({ stored_as: copies = [], sandbox }) {
  const links = copies.map(({ credential, owner, version }) => {
    const href = trafficAddress({ sandbox, credential, owner, key_version: version });
    const key = `${credential}${owner ? ` of ${owner}` : ''}${version ? `, version ${version}` : ''}`;
    return h('div', h('a', { href }, line(`Traffic with ${key}`)));
  });
  return links.length > 0 && links;
}

async function askForValue() {
  const field = h('input', { name: 'value', type: 'password', autocomplete: 'off', required: true });
  const content = [
    h('p', 'Paste a key, a placeholder, a sandbox’s login or an admin token. The line around it may come too.'),
    h('label', 'What has leaked', field),
  ];
  return (await ask('Find a leaked string', content, 'Look it up', { guarded: false }))?.value;
}

async function findAndRevoke() {
  const value = await askForValue();
  if (!value) return;
  const found = await post('identify', { value });
  if (found.kind === 'unknown') {
    await tell('keygate does not know it', h('p', 'If it is a real key, revoke it at its provider.'));
    return;
  }
  const [title, effect] = describe(found);
  const isKey = found.kind === 'key';
  const about = facts([
    ['It is', h('strong', line(title))],
    ['State', found.state],
    ['Last use', relative(found.last_use)],
    ['Used by', linksToUses(found)],
  ]);
  if (!WORKING.includes(found.state)) {
    await tell('It no longer works here', [about, isKey && h('p', STILL_VALID)]);
  } else if (await ask('Revoke it?', [about, h('p', `${effect} This cannot be undone.`)], 'Revoke', { look: 'danger' })) {
    const reply = await post('identify', { value, revoke: true });
    const outcome = reply.revoked ? `is revoked. ${streamsCut(reply)}` : 'has just been replaced.';
    toast(`${title} ${outcome} ${isKey ? STILL_VALID : ''}`.trim(), { stays: true });
  }
}

export const leakButton = () => button('Find a leak…', findAndRevoke, { 'data-not-for': 'viewer issuer' });
