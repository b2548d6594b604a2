// The stored keys: their state, who holds them, and ending them. keygate never sends a key to a browser.
import { get, post } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { count, relative, secondsUntil, streamsCut } from './format.js';
import { standingBadge } from './labels.js';
import { leakButton } from './leak.js';
import { pauseButton, pauseForAllButton } from './pause.js';
import { Table } from './table.js';
import { line } from './text.js';
import { toast } from './toast.js';
import { button, emptyState, pageHead } from './widgets.js';

const SOON_SECONDS = 7 * 86400; // as `keygate status` has it
const HOLDERS_NAMED = 3;
const PROVIDER_POLL_MS = 500;
const STILL_VALID = 'The key may still be valid at its provider: revoke it there too.';
const AT_PROVIDER = {
  pending: 'Its provider is being asked to revoke its token.',
  revoked: 'Its provider has revoked its token, but not any client secret or private key.',
};

const titleOf = ({ name, owner }) => (owner ? `${name} of ${owner}` : name);

async function revoke(secret) {
  const { name, owner, sandboxes } = secret;
  const title = titleOf(secret);
  const whose = owner ? { owner } : {};
  const holders = sandboxes.length ? ' Sandboxes that hold it now never get it back.' : '';
  const words = `The key is erased and its open streams are cut.${holders} This cannot be undone.`;
  if (!(await ask(`Revoke ${title}?`, h('p', words), 'Revoke', { look: 'danger' }))) return;
  const reply = await post(`secrets/${name}/revoke`, whose);
  toast(`${title} is revoked. ${streamsCut(reply)} ${AT_PROVIDER[reply.provider] ?? STILL_VALID}`, { stays: true });
  if (reply.provider !== 'pending') return;
  providersAnswer(name, whose)
    .catch(() => null)
    .then((answer) => toast(`${title}: ${AT_PROVIDER[answer] ?? STILL_VALID}`, { stays: true }));
}

async function providersAnswer(name, whose) {
  let news;
  do {
    await new Promise((resolve) => setTimeout(resolve, PROVIDER_POLL_MS));
    news = await post(`credentials/${name}`, whose);
  } while (news.provider === 'pending');
  return news.provider;
}

function kind({ type, source, version }) {
  const origin = { store: `version ${version}`, capture: 'captured' }[source ?? 'store'] ?? `from a source (${source})`;
  return type && type !== 'static' ? `${type}, ${origin}` : origin;
}

function expiry({ state, expires }) {
  if (state === 'revoked') return '–';
  return h(expires && secondsUntil(expires) < SOON_SECONDS ? 'span.urgent' : 'span', relative(expires));
}

function holders({ sandboxes }) {
  const others = sandboxes.length - HOLDERS_NAMED;
  return [
    line(sandboxes.slice(0, HOLDERS_NAMED).join(', ') || 'no sandbox'),
    others > 0 && ` and ${count(others, 'other')}`,
  ];
}

function actions(secret) {
  const { name, owner, state } = secret;
  return (
    state !== 'revoked' && [
      state !== 'expired' &&
        (owner ? pauseForAllButton(name, state === 'paused') : pauseButton('credential', name, state === 'paused')),
      button('Revoke', () => revoke(secret), { look: 'stop', name: `Revoke ${titleOf(secret)}`, 'data-not-for': 'viewer' }),
    ]
  );
}

const COLUMNS = {
  Secret: (secret) => [line(titleOf(secret)), h('small', kind(secret))],
  State: (secret) => [standingBadge(secret.state), secret.problem && h('small', line(secret.problem))],
  Expires: expiry,
  'Last use': (secret) => relative(secret.last_use),
  'Held by': holders,
  Actions: actions,
};

export class SecretsView {
  #table = new Table({
    name: 'secrets',
    columns: COLUMNS,
    keyOf: titleOf,
    filter: { label: 'Filter by name, owner or state', wordsOf: ({ name, owner, state }) => [name, owner, state] },
    empty: () =>
      emptyState(
        'key',
        'No secrets yet',
        'Keys are added in a terminal, so that they never pass through a browser.',
        'keygate secret add anthropic --expires 30d',
      ),
  });

  element = h(
    'div.page',
    pageHead('Secrets', 'The real keys. Sandboxes hold only placeholders for them.', this.#table.controls, leakButton()),
    this.#table.element,
  );

  async refresh() {
    this.#table.update((await get('secrets')).secrets);
  }
}
