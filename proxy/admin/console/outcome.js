// What became of a request that no longer waits.
import { h } from './dom.js';
import { relative, sentence } from './format.js';
import { wasTurnedDown } from './labels.js';
import { line } from './text.js';
import { notice } from './widgets.js';

const OUTCOMES = {
  sending: ['neutral', 'Sending…'],
  approved: ['good', 'Approved.', 'The request went on, and its answer goes to the agent.'],
  sent: ['good', 'Sent.'],
  unknown: [
    'warn',
    'It may or may not have been sent.',
    'keygate will not send it again; check at the service.',
  ],
  rejected: ['bad', 'Rejected.', 'Nothing was sent.'],
  expired: ['neutral', 'Expired.', 'Nobody decided in time, and nothing was sent.'],
  withdrawn: ['neutral', 'Withdrawn.', 'Nothing was sent.'],
};

/** `isUnwanted` says that the person had decided otherwise. */
export function outcome(item, isUnwanted) {
  const [tone, title, words] = OUTCOMES[item.state] ?? ['neutral', item.state];
  return notice(
    wasTurnedDown(item) || (isUnwanted && tone === 'good') ? 'warn' : tone,
    h('strong', wasTurnedDown(item) ? 'Sent, but it may not have worked.' : title),
    ' ',
    words,
    item.status ? ` The origin answered ${item.status}.` : null,
    item.note && h('p', line(item.state === 'rejected' ? item.note : sentence(item.note))),
    item.decided_by && h('p.hint', 'Decided by ', line(item.decided_by), ', ', relative(item.decided, '')),
  );
}
