// Audit lines in words. The results hold the agent's text, so they are shown through text.js.
import { count, sentence } from './format.js';

const ALARMS = {
  key_echoed: (line) => `${line.host} echoed the key ${line.credential}; it was kept from the sandbox`,
  secret_in_request: (line) => (line.kind
    ? `A request to ${line.host} had a secret of the kind ${line.kind} in the ${line.place}`
    : `It tried to send the key ${line.credential} to ${line.host}, so that key has leaked`),
  foreign_placeholder: (line) => `It used a placeholder of ${line.target}, which has therefore leaked`,
  quarantine: () => 'It was paused for being denied too often',
  audit_lines_lost: (line) => `${line.count} lines could not be written to the log`,
  clock_jumped: (line) => sentence(line.detail),
  disk_low: (line) => sentence(line.detail),
  secret_expiring: (line) => sentence(line.detail),
  secret_expired: (line) => sentence(line.detail),
  token_expiring: (line) => sentence(line.detail),
  token_expired: (line) => sentence(line.detail),
  certificate_expiring: (line) => sentence(line.detail),
  certificate_expired: (line) => sentence(line.detail),
  more_expiries: (line) => sentence(line.detail),
};

const VERBS = {
  add: 'Added',
  approve: 'Approved',
  create: 'Created',
  edit: 'Edited',
  end: 'Ended',
  pause: 'Paused',
  reject: 'Rejected',
  reload: 'Reloaded',
  renew: 'Renewed',
  resume: 'Resumed',
  revoke: 'Revoked',
  rotate: 'Rotated',
  start: 'Started',
};

const ENDS = {
  cut: 'it was cut',
  client_closed: 'the agent hung up',
  upstream_failed: 'the origin failed',
  timeout: 'it timed out',
  shutdown: 'keygate stopped',
};

const words = (code) => code.replaceAll('_', ' ');
const cause = (line) => line.detail ?? (line.code && words(line.code));
const ruleOf = (line) => (line.rule ? `the rule ${line.rule}` : 'the profile’s default');

const keyNames = (line) => (line.credentials ?? [line.placeholder_of ?? []].flat()).join(', ');

function whyAllowed(line) {
  if (line.approval === 'granted') return `a standing grant covers ${ruleOf(line)}`;
  if (line.approval)
    return `${line.approval === 'edited' ? 'edited and approved' : 'approved'} by ${line.approver}`;
  if (line.actor) return 'keygate’s own call';
  return line.rule ? `${ruleOf(line)} allows it` : 'keygate answered it itself';
}

function whyDenied(line) {
  const why = line.reason ?? line.cause ?? cause(line) ?? 'it was refused';
  return `${why.replace(/\.$/, '')}${line.rule ? ` (${line.rule})` : ''}`;
}

function withKeys(line) {
  if (!keyNames(line)) return '';
  return `${line.decision === 'allow' ? ', with' : '; it asked for'} the key ${keyNames(line)}`;
}

const afterMarks = (line) => (line.trifecta ? '; the sandbox has read private and untrusted data' : '');

const DECIDED = {
  allow: whyAllowed,
  deny: whyDenied,
  log: () => 'no rule matches, so it was forwarded without a key',
  tunnel: (line) => `${ruleOf(line)} passes it through unread`,
  mock: (line) => `answered here under ${ruleOf(line)}, and not sent`,
  ask: (line) => `held for a person under ${ruleOf(line)}${afterMarks(line)}`,
  queue: (line) => `stored for a person under ${ruleOf(line)}${afterMarks(line)}`,
};

function howItEnded(response) {
  const ending = response && response.code !== 'queued' && (cause(response) ?? ENDS[response.end]);
  return ending ? `; then ${ending}` : '';
}

function change({ action, target, credential }) {
  const [noun, verb] = action.split('.');
  if (action === 'console.login') return 'Signed in to the console';
  if (!VERBS[verb]) return `${action} ${target ?? ''}`;
  if (credential) return `Took the key ${credential} from the sandbox ${target}`;
  if (noun === 'all') return `${VERBS[verb]} all traffic`;
  if (noun === 'policy') return `${VERBS[verb]} the policy`;
  return `${VERBS[verb]} the ${noun === 'pending' ? 'request' : noun} ${target ?? ''}`;
}

function target({ method, scheme, host, port, path }) {
  const isUsual = !port || port === (scheme === 'http' ? 80 : 443);
  return `${method ?? ''} ${scheme === 'http' ? 'http://' : ''}${host ?? ''}${isUsual ? '' : `:${port}`}${path ?? ''}`.trim();
}

function summary({ of, count: amount, code, rule }) {
  const what = count(amount, of === 'alarm' ? 'more alarm' : 'more refusal');
  return {
    what: `${what}: ${words(code)}${rule ? ` (${rule})` : ''}`,
    why: 'They were counted, and have no lines of their own.',
  };
}

/** { what, why } for an entry of the journal. */
export function describe({ line, response }) {
  if (line.event === 'admin') return { what: change(line), why: `By ${line.actor}.` };
  if (line.event === 'summary') return summary(line);
  if (line.event === 'alarm') {
    return { what: ALARMS[line.code]?.(line) ?? words(line.code), why: `Alarm: ${words(line.code)}.` };
  }
  const why = DECIDED[line.decision]?.(line) ?? line.decision;
  return {
    what: target(line) || 'A request that could not be read',
    why: sentence(why + withKeys(line) + howItEnded(response)),
  };
}
