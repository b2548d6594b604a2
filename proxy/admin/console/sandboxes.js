// The sandboxes: what each has done and read, and pausing or ending one.
import { get, post } from './api.js';
import { ask } from './dialog.js';
import { h } from './dom.js';
import { number, relative, streamsCut } from './format.js';
import { standingBadge } from './labels.js';
import { pauseButton } from './pause.js';
import { Table } from './table.js';
import { line } from './text.js';
import { toast } from './toast.js';
import { badge, button, emptyState, pageHead } from './widgets.js';

const isLive = ({ state }) => ['active', 'paused', 'asleep'].includes(state);

const stateOf = ({ state, paused_by: by }) => (state === 'paused' && by === 'quarantine' ? 'quarantined' : state);

// Those that someone must look at come first, then the live ones, and of each the newest.
function order(a, b) {
  const rank = (sandbox) => (!isLive(sandbox) ? 0 : sandbox.paused_by ? 2 : 1);
  return rank(b) - rank(a) || b.id - a.id;
}

function standing(sandbox, allPaused) {
  const refusals = `#/traffic?sandbox=${sandbox.name}&decision=deny`;
  const cause =
    stateOf(sandbox) === 'quarantined'
      ? h('a', { href: refusals }, 'denied too often')
      : allPaused && isLive(sandbox) && (sandbox.paused_by ? 'stays paused' : 'with all traffic');
  return [standingBadge(stateOf(sandbox)), cause && h('small', cause)];
}

async function revoke({ name }) {
  const words =
    'Its token and placeholders stop working, its open streams are cut, and what it has waiting is ' +
    'withdrawn. This cannot be undone.';
  if (!(await ask(`Revoke ${name}?`, h('p', words), 'Revoke', { look: 'danger' }))) return;
  toast(`${name} is revoked. ${streamsCut(await post(`sandboxes/${name}/revoke`))}`);
}

function requests({ allowed, denied, waiting }) {
  return [
    `${number(allowed)} allowed`,
    h(
      'small',
      `${number(denied)} denied`,
      waiting > 0 && [' · ', h('a', { href: '#/pending' }, `${waiting} waiting`)],
    ),
  ];
}

function marksOf({ marks }) {
  return marks.length
    ? h(
        'span.tags',
        marks.map((mark) => badge(mark, marks.length > 1 ? 'warn' : 'neutral')),
      )
    : '–';
}

// While everything is paused, a sandbox's own pause decides what becomes of it afterwards.
function actions(sandbox, allPaused) {
  const { name, paused_by: pausedBy } = sandbox;
  const label = allPaused ? (pausedBy ? 'Don’t keep' : 'Keep paused') : undefined;
  return [
    isLive(sandbox) && pauseButton('sandbox', name, Boolean(pausedBy), label),
    (isLive(sandbox) || sandbox.waiting > 0) &&
      button('Revoke', () => revoke(sandbox), { look: 'stop', name: `Revoke ${name}`, 'data-not-for': 'viewer' }),
  ];
}

const nameOf = ({ name, profile, ceiling, owner }) => [
  line(name),
  h('small', line(profile), ceiling && `, up to ${ceiling}`, owner && [', of ', line(owner)]),
];

export class SandboxesView {
  #allPaused = false;
  #table = new Table({
    name: 'sandboxes',
    columns: {
      Sandbox: nameOf,
      State: (sandbox) => standing(sandbox, this.#allPaused),
      'Has read': marksOf,
      Requests: requests,
      'Last use': (sandbox) => relative(sandbox.last_use),
      Expires: (sandbox) => (isLive(sandbox) ? relative(sandbox.expires) : '–'),
      Actions: (sandbox) => actions(sandbox, this.#allPaused),
    },
    keyOf: (sandbox) => sandbox.name,
    filter: {
      label: 'Filter by name, owner or state',
      wordsOf: (sandbox) => [sandbox.name, sandbox.owner, sandbox.profile, stateOf(sandbox)],
    },
    empty: () =>
      emptyState(
        'box',
        'No sandboxes here',
        'Each agent gets its own. Start one in a jail, or make one for a container:',
        'keygate run -- claude\nkeygate sandbox create NAME',
      ),
  });

  element = h(
    'div.page',
    pageHead('Sandboxes', 'Each is one agent’s identity, with placeholders of its own.', this.#table.controls),
    this.#table.element,
  );

  async refresh(status) {
    const { sandboxes } = await get('sandboxes');
    this.#allPaused = status.paused;
    this.#table.update(sandboxes.sort(order));
  }
}
