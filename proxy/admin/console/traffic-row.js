// One entry of the journal: a line that opens to show every field of it.
import { h } from './dom.js';
import { clock, day, number } from './format.js';
import { DECISIONS } from './labels.js';
import { describe } from './reasons.js';
import { line } from './text.js';
import { badge, facts } from './widgets.js';

export const KINDS = { ...DECISIONS, alarm: ['Alarm', 'bad.solid'], admin: ['Change', 'outline'] };

const BOOKKEEPING = ['chain', 'seq', 'node', 'event', 'opens_file', 'index'];

export const kindOf = (entry) => entry.line.decision ?? entry.line.of ?? entry.line.event;

function fields(entry) {
  return facts(
    Object.entries({ ...entry.response, ...entry.line })
      .filter(([name]) => !BOOKKEEPING.includes(name))
      .map(([name, value]) => [name, line(Array.isArray(value) ? value.join(', ') : value)]),
  );
}

// The 403 that tells an agent of its queued request would read as the origin's refusal.
function answer(response) {
  if (response?.code === 'queued') return null;
  return response?.status
    ? [h('b', response.status), response.ms !== undefined && ` ${number(response.ms)} ms`]
    : null;
}

// The id is checked, since the command is meant to be pasted into a shell. `allow` lifts no other refusal.
function advice({ event, decision, code, id, sandbox }) {
  if (event !== 'request' || decision !== 'deny' || !sandbox || !/^[0-9a-f]{16}$/.test(id)) return null;
  const [words, verb] = code === 'no_rule' ? ['To allow it, run', 'allow'] : ['To see why, run', 'explain'];
  return h('p.advice', `${words} on the server: `, h('code', `keygate ${verb} ${id}`));
}

export function trafficRow(entry) {
  const { what, why } = describe(entry);
  const { time, sandbox, event, id, decision, approval } = entry.line;
  const wasPending = decision === 'ask' || decision === 'queue' || (approval && approval !== 'granted');
  return h(
    'details.event',
    h(
      'summary',
      h('time', { datetime: time, title: new Date(time).toLocaleString() }, clock(time), day(time) !== day(Date.now()) && h('small', day(time))),
      h('span.kind', badge(...(KINDS[kindOf(entry)] ?? [kindOf(entry)]))),
      h('span.who', line(sandbox)),
      h(event === 'request' ? 'code.what' : 'span.what', line(what)),
      h('span.why', line(why)),
      h('span.answer', answer(entry.response)),
    ),
    h(
      'div.event-body',
      advice(entry.line),
      fields(entry),
      wasPending && h('a', { href: `#/pending/${id}` }, 'Open in the inbox'),
    ),
  );
}
