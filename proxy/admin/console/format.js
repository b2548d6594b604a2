// Numbers and times in words.
import { h } from './dom.js';

const SECONDS_IN = { d: 86400, h: 3600, min: 60, s: 1 };

export const number = (value) => value.toLocaleString('en');
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? '' : 's'}`;
export const sentence = (clause) => clause.charAt(0).toUpperCase() + clause.slice(1).replace(/\.?$/, '.');
export const clock = (time) => new Date(time).toLocaleTimeString('en-GB');
export const day = (time) => new Date(time).toLocaleDateString('en-GB', { dateStyle: 'medium' });
export const dateAndClock = (time) => `${day(time)}, ${clock(time)}`;
export const secondsUntil = (time) => (Date.parse(time) - Date.now()) / 1000;

/** [the first sentence without its stop, the rest]. A stop within quotes is the agent's, and ends nothing. */
export function splitLead(text) {
  const [, lead, rest] = text.match(/^((?:“[^”]*”|[^“]|“(?![^”]*”))*?)(?:\. |\.?$)(.*)$/s);
  return [lead, rest];
}

/** To the cent or, below one dollar, to the first three digits. */
export function dollars(value) {
  const places = value > 0 && value < 1 ? Math.min(9, 2 - Math.floor(Math.log10(value))) : 2;
  return `$${value.toLocaleString('en', { minimumFractionDigits: 2, maximumFractionDigits: places })}`;
}

export function size(bytes) {
  if (bytes < 1024) return count(bytes, 'byte');
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`;
}

function duration(seconds) {
  const [unit, length] = Object.entries(SECONDS_IN).find(([, each]) => seconds >= 1.5 * each) ?? ['s', 1];
  return `${Math.round(seconds / length)} ${unit}`;
}

function moment(time, words) {
  return h('time', { datetime: time, title: new Date(time).toLocaleString() }, words);
}

/** "3 min ago" or "in 7 d", with the exact time as a tooltip. */
export function relative(time, otherwise = 'never') {
  if (!time) return otherwise;
  const seconds = secondsUntil(time);
  if (Math.abs(seconds) < 5) return moment(time, 'just now');
  return moment(time, seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds)} ago`);
}

export function timeLeft(time) {
  return time ? moment(time, `${duration(Math.max(0, secondsUntil(time)))} left`) : 'no limit';
}

export function streamsCut({ streams_cut: cut, nodes = [] }) {
  const here = cut ? `${count(cut, 'open stream')} ${cut === 1 ? 'was' : 'were'} cut` : 'No stream was open';
  if (nodes.length < 2) return `${here}.`;
  const lapsed = nodes.filter(({ state }) => state !== 'confirmed').map(({ name }) => name);
  return `${here} on this node. ${lapsed.length ? `The lease of ${lapsed.join(', ')} ran out.` : 'Every node has confirmed.'}`;
}
