// What a person is asked on the way to a decision. Each resolves to the API's inputs, or to null if cancelled.
import { ask } from './dialog.js';
import { h } from './dom.js';
import { line } from './text.js';
import { choice, notice } from './widgets.js';

const DURATIONS = {
  '15m': '15 minutes',
  '1h': '1 hour',
  '8h': '8 hours',
  '1d': '1 day',
  '7d': '7 days',
  '': 'No limit',
};

const filledIn = (fields) =>
  fields && Object.fromEntries(Object.entries(fields).filter(([, value]) => value));

export async function askForReason(item) {
  return filledIn(
    await ask(
      'Reject this request?',
      [
        h('p.subject', line(item.impact)),
        h(
          'label',
          'Reason, for the agent (optional)',
          h('input', { name: 'reason', maxlength: 200, autocomplete: 'off' }),
        ),
      ],
      'Reject',
      { look: 'danger', guarded: false },
    ),
  );
}

function grantLimits() {
  const uses = h('input', { name: 'uses', type: 'number', min: 1, max: 1000000, placeholder: 'No limit' });
  const needOneLimit = () => {
    uses.required = duration.value === '';
  };
  const duration = choice({ name: 'for', onchange: needOneLimit }, DURATIONS);
  return h('div.pair', h('label', 'For', duration), h('label', 'Further requests, at most', uses));
}

export async function askForGrant(item) {
  const scope = item.rule
    ? ['any request under the rule ', h('strong', line(item.rule))]
    : ['any ', h('strong', line(item.method)), ' to this host'];
  return filledIn(
    await ask(
      'Approve, and stop asking for a while',
      [
        h('p', h('strong', line(item.sandbox)), ' may then send ', scope, ' unseen, whatever its content.'),
        item.trifecta &&
          notice(
            'warn',
            'A grant never lifts the trifecta, so you will still be asked about what could carry data out.',
          ),
        grantLimits(),
      ],
      'Approve and grant',
    ),
  );
}

export const askToDiscard = () =>
  ask('Discard your edit?', h('p', 'What waits is then the agent’s original.'), 'Discard', { look: 'danger' });
