// Traffic: the chart, the filters, and the entries of the audit log that meet them.
import { ApiError, get } from './api.js';
import { Chart } from './chart.js';
import { h, morph, patch } from './dom.js';
import { count, dateAndClock, number } from './format.js';
import { Journal } from './journal.js';
import { pollNow } from './poll.js';
import { TrafficFilters } from './traffic-filters.js';
import { trafficRow } from './traffic-row.js';
import { button, emptyState, pageHead } from './widgets.js';

const PAGE_ROWS = 100;
const MOST_UNSHOWN = 2000;

const noTraffic = () =>
  emptyState(
    'pulse',
    'No traffic yet',
    'Each request shows here as it is decided. To see one, try:',
    'keygate run -- curl https://example.com',
  );

export class TrafficView {
  #filters = new TrafficFilters(() => this.#startOver());
  #chart = new Chart();
  #pulse = null;
  #hasNames = false;
  #journal = null;
  #searching = null; // the journal whose search is under way
  #failure = null;
  #rowsWanted = PAGE_ROWS;
  #frozenAt = null; // the `seq` of the newest line that is shown meanwhile
  #rows = new Map();
  #freezer = h('div.freezer');
  #list = h('div.events', { onclick: () => this.#freeze(true) }); // whoever opens a row wants it to stay put
  #empty = h('div');
  #foot = h('p.list-foot.reach');
  element = h(
    'div.page',
    pageHead('Traffic', 'Each decision, and why.', this.#freezer),
    this.#chart.element,
    this.#filters.element,
    h('div.card', this.#empty, this.#list),
    this.#foot,
  );

  show(_id, query) {
    this.#filters.show(query);
    this.#startOver();
  }

  #startOver() {
    this.#journal = new Journal(this.#filters.input);
    this.#failure = this.#frozenAt = null;
    this.#rowsWanted = PAGE_ROWS;
    this.#draw();
    pollNow();
  }

  async refresh() {
    const journal = this.#journal;
    const hasRoom = this.#heldBack() < MOST_UNSHOWN;
    const [pulse] = await Promise.all([get('pulse'), hasRoom && this.#fetchNew(journal)]);
    if (this.#frozenAt === null) this.#pulse = pulse;
    if (!this.#searching && this.#entries().length > this.#rowsWanted + MOST_UNSHOWN) {
      this.#journal.keepNewest(this.#heldBack() + this.#rowsWanted + PAGE_ROWS);
    }
    this.#search();
    this.#draw();
    if (!this.#hasNames) await this.#offerNames();
  }

  // A filter that the server refuses is a fault of this page's address, and not of the connection.
  async #fetchNew(journal) {
    try {
      await journal.fetchNew();
    } catch (error) {
      if (error.status !== 400) throw error;
      if (journal === this.#journal) this.#failure = error;
    }
  }

  async #offerNames() {
    const [{ sandboxes }, { secrets }] = await Promise.all([get('sandboxes'), get('secrets')]);
    this.#filters.offer('sandbox', sandboxes.map(({ name }) => name).sort());
    this.#filters.offer('credential', secrets.map(({ name }) => name).sort());
    this.#hasNames = true;
  }

  #lacksRows() {
    return !this.#journal.isComplete && !this.#failure && this.#entries().length < this.#rowsWanted;
  }

  // It runs beside the polling, which a long search must not hold up.
  async #search() {
    const journal = this.#journal;
    if (this.#searching === journal || !journal.hasStarted) return;
    this.#searching = journal;
    while (journal === this.#journal && this.element.isConnected && this.#lacksRows()) {
      try {
        await journal.fetchOlder();
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        if (journal === this.#journal) this.#failure = error;
      }
      this.#draw();
    }
    if (this.#searching === journal) this.#searching = null;
  }

  #showOlder() {
    this.#rowsWanted += PAGE_ROWS;
    this.#freeze(true); // new rows would push the older ones out again
    this.#search();
  }

  #entries() {
    return this.#journal.entries.filter(({ line }) => line.seq <= (this.#frozenAt ?? Infinity));
  }

  #heldBack() {
    return this.#journal.entries.length - this.#entries().length;
  }

  #freeze(isFrozen) {
    this.#frozenAt = isFrozen ? (this.#frozenAt ?? this.#journal.newest) : null;
    this.#draw();
  }

  #drawFreezer() {
    const [frozen, held] = [this.#frozenAt !== null, this.#heldBack()];
    const amount = `${number(held)}${held < MOST_UNSHOWN ? '' : '+'}`;
    patch(
      this.#freezer,
      frozen ? h('span.beacon.blue', `Frozen${held ? `, ${amount} new` : ''}`) : h('span.beacon.good', 'Live'),
      button(frozen ? 'Follow' : 'Freeze', () => this.#freeze(!frozen), { key: 'f' }),
    );
  }

  // Changes, such as signing in here, are listed too, but they are no traffic.
  #hint(entries) {
    if (!this.#journal.isComplete || this.#journal.skipped > 0) return null;
    if (Object.keys(this.#filters.input).length > 0) {
      return !entries.length && emptyState('pulse', 'Nothing matches', 'Try fewer words, or fewer filters.');
    }
    return entries.every(({ line }) => line.event === 'admin') && noTraffic();
  }

  /** How far the search has come, and how to go on. */
  #reach(entries) {
    const { isComplete, hasFiles, reached } = this.#journal;
    const backTo = reached ? `, back to ${dateAndClock(reached)}` : '';
    if (this.#failure) return [`The search stopped${reached ? ` at ${dateAndClock(reached)}` : ''}. ${this.#failure.message}`];
    if (this.#lacksRows()) return [`Searching${backTo}…`];
    if (!isComplete || entries.length > this.#rowsWanted) {
      const oldest = dateAndClock(entries[this.#rowsWanted - 1].line.time);
      return [`These are the newest ${number(this.#rowsWanted)}, back to ${oldest}.`, button('Show older', () => this.#showOlder())];
    }
    if (!hasFiles) return ['The log goes to standard output, so only its newest lines were searched.'];
    return [this.#journal.skipped > 0 ? `The log was searched${backTo}.` : `The whole log was searched${backTo}.`];
  }

  #draw() {
    const entries = this.#entries();
    const shown = entries.slice(0, this.#rowsWanted);
    const { skipped } = this.#journal;
    const [words, control] = this.#reach(entries);
    if (this.#pulse) this.#chart.update(this.#pulse, this.#filters.decision);
    this.#filters.offer('sandbox', shown.map(({ line }) => line.sandbox));
    this.#drawFreezer();
    this.#drawRows(shown);
    patch(this.#empty, this.#hint(entries));
    patch(
      this.#foot,
      h('span', words, skipped > 0 && ` ${count(skipped, 'newer line')} came too fast to be searched.`),
      control,
      (skipped > 0 || this.#failure) && button('Search again', () => this.#startOver()),
    );
  }

  // Rows that stay are left where they are, so that they keep the focus and stay open.
  #drawRows(entries) {
    const rows = new Map(entries.map((entry) => [entry.key, { entry, element: this.#rowFor(entry) }]));
    for (const [key, { element }] of this.#rows) {
      if (!rows.has(key)) element.remove();
    }
    [...rows.values()].forEach(({ element }, index) => {
      if (!element.parentNode) this.#list.insertBefore(element, this.#list.children[index] ?? null);
    });
    this.#rows = rows;
  }

  #rowFor(entry) {
    const old = this.#rows.get(entry.key);
    if (old && old.entry !== entry) morph(old.element, trafficRow(entry));
    return old?.element ?? trafficRow(entry);
  }
}
