// The words and colours for effects, states and decisions.
import { badge } from './widgets.js';

const EFFECTS = {
  read: ['Read', 'neutral'],
  draft: ['Draft', 'blue'],
  submit: ['Submit', 'warn'],
  irreversible: ['Irreversible', 'bad'],
};

const STATES = {
  waiting: ['Waiting', 'warn'],
  sending: ['Sending', 'blue'],
  approved: ['Approved', 'good'],
  sent: ['Sent', 'good'],
  unknown: ['Outcome unknown', 'warn'],
  rejected: ['Rejected', 'bad'],
  expired: ['Expired', 'neutral'],
  withdrawn: ['Withdrawn', 'neutral'],
};

const STANDINGS = {
  active: ['Active', 'good'],
  paused: ['Paused', 'warn'],
  quarantined: ['Quarantined', 'bad'],
  asleep: ['Asleep', 'neutral'],
  expired: ['Expired', 'neutral'],
  ended: ['Ended', 'neutral'],
  unavailable: ['Unavailable', 'bad'],
  revoked: ['Revoked', 'bad'],
};

/** In the order in which the chart stacks them. */
export const DECISIONS = {
  allow: ['Allowed', 'good'],
  tunnel: ['Tunnelled', 'cyan'],
  log: ['Logged', 'neutral'],
  mock: ['Mocked', 'blue'],
  queue: ['Queued', 'violet'],
  ask: ['Asked', 'warn'],
  deny: ['Denied', 'bad'],
};

export const isOpen = (item) => item.state === 'waiting' || item.state === 'sending';
/** A sent request has a note if its answer was cut off, or reports a failure in its body. */
export const wasTurnedDown = (item) => item.state === 'sent' && (item.status >= 300 || Boolean(item.note));

export function effectBadge(effect) {
  return badge(...(EFFECTS[effect] ?? [effect]));
}

export function stateBadge(item) {
  if (wasTurnedDown(item)) return badge(item.status >= 300 ? `Sent, got ${item.status}` : 'Sent, may have failed', 'warn');
  return badge(...(STATES[item.state] ?? [item.state]));
}

/** For a secret or a sandbox. */
export function standingBadge(state) {
  return badge(...(STANDINGS[state] ?? [state]));
}
