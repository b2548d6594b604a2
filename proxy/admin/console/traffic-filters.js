// The controls that narrow Traffic. Their state is in the address, so that it can be linked to and reloaded.
import { h, patch } from './dom.js';
import { line } from './text.js';
import { KINDS } from './traffic-row.js';
import { button, choice, searchBox } from './widgets.js';

const NAMES = ['sandbox', 'decision', 'q', 'credential', 'key_version', 'owner'];
const KIND_LABELS = Object.fromEntries(Object.entries(KINDS).map(([kind, [label]]) => [kind, label]));

function withValues(filters) {
  return Object.fromEntries(NAMES.filter((name) => filters[name]).map((name) => [name, filters[name]]));
}

export function trafficAddress(filters) {
  const query = String(new URLSearchParams(withValues(filters)));
  return `#/traffic${query && `?${query}`}`;
}

function offer(select, names) {
  const offered = new Set([...select.options].map((option) => option.value));
  for (const name of new Set(names)) {
    if (name && !offered.has(name)) select.append(h('option', { value: name }, name));
  }
}

export class TrafficFilters {
  #changed;
  #values = {};
  #search = searchBox('Search by host, path, rule, reason or id', () => this.#set({ q: this.#search.value }));
  #choices = {
    sandbox: this.#choice('sandbox', 'Sandbox', { '': 'All sandboxes' }),
    decision: this.#choice('decision', 'Decision', { '': 'All decisions', ...KIND_LABELS }),
    credential: this.#choice('credential', 'Key', { '': 'All keys' }),
  };
  #others = h('p.other-filters');
  element = h('div.filters', { role: 'search' }, this.#search, Object.values(this.#choices), this.#others);

  constructor(changed) {
    this.#changed = changed;
  }

  get decision() {
    return this.#values.decision ?? '';
  }

  /** As the admin API takes them. Alarms and changes are chosen like decisions, but are events to it. */
  get input() {
    const { decision, ...others } = this.#values;
    return decision ? { ...others, [['alarm', 'admin'].includes(decision) ? 'event' : 'decision']: decision } : others;
  }

  /** `query` is the address's. */
  show(query) {
    this.#values = withValues(Object.fromEntries(query));
    this.#search.value = this.#values.q ?? '';
    for (const [name, select] of Object.entries(this.#choices)) {
      offer(select, [this.#values[name]]);
      select.value = this.#values[name] ?? '';
    }
    this.#drawOthers();
  }

  offer(name, values) {
    offer(this.#choices[name], values);
  }

  #choice(name, label, options) {
    const ofOldKey = name === 'credential' && { key_version: '' };
    return choice({ 'aria-label': label, onchange: ({ target }) => this.#set({ [name]: target.value, ...ofOldKey }) }, options);
  }

  #set(changes) {
    this.#values = withValues({ ...this.#values, ...changes });
    history.replaceState(null, '', trafficAddress(this.#values));
    this.#drawOthers();
    this.#changed();
  }

  // These come only from a link, and have no controls of their own.
  #drawOthers() {
    const { key_version: version, owner } = this.#values;
    const words = [
      version && `Only version ${version} of the key, and lines that name no version.`,
      owner && `Only for the owner ${owner}.`,
    ].filter(Boolean);
    patch(
      this.#others,
      words.length > 0 && [line(words.join(' ')), button('Show all', () => this.#set({ key_version: '', owner: '' }))],
    );
  }
}
