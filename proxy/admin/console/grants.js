// Standing grants: what passes without a question for now.
import { get, post } from './api.js';
import { h } from './dom.js';
import { number, relative, streamsCut, timeLeft } from './format.js';
import { effectBadge } from './labels.js';
import { Table } from './table.js';
import { line } from './text.js';
import { toast } from './toast.js';
import { badge, button, emptyState, pageHead } from './widgets.js';

async function revoke(grant) {
  const reply = await post(`grants/${grant.id}/revoke`);
  if (!reply.warning) toast(`${grant.sandbox} will be asked again. ${streamsCut(reply)}`);
}

function revokeButton(grant) {
  const name = `Revoke the grant of ${grant.sandbox} for ${grant.rule ?? grant.target}`;
  return button('Revoke', () => revoke(grant), { look: 'stop', name, guarded: true, 'data-not-for': 'viewer' });
}

const usesLeft = (grant) => (grant.uses_left === null ? 'no limit' : `${number(grant.uses_left)} left`);

const COLUMNS = {
  Sandbox: (grant) => line(grant.sandbox),
  Covers: (grant) => h('code', line(grant.rule ?? grant.target)),
  Effect: (grant) => effectBadge(grant.effect),
  Time: (grant, isGone) => (isGone ? '–' : timeLeft(grant.expires)),
  Uses: (grant, isGone) => (isGone ? '–' : usesLeft(grant)),
  Granted: (grant) => [relative(grant.created), h('small', line(grant.granted_by))],
  Actions: (grant, isGone) => (isGone ? badge('Ended') : revokeButton(grant)),
};

export class GrantsView {
  #table = new Table({
    name: 'grants',
    columns: COLUMNS,
    keyOf: (grant) => grant.id,
    empty: () =>
      emptyState(
        'grant',
        'No standing grants',
        'Choose “Grant” in the inbox to let requests of one kind through for a while, or run:',
        'keygate approve ID --for 1h --uses 5',
      ),
  });

  element = h(
    'div.page',
    pageHead('Grants', 'Requests that pass without a question, until their time or their uses run out.'),
    this.#table.element,
  );

  async refresh() {
    this.#table.update((await get('grants')).grants);
  }
}
