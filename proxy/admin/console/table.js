// A table of records with steady rows. On a narrow screen each row is a card, labelled from data-label.
import { h, patch } from './dom.js';
import { number } from './format.js';
import { SteadyRows } from './rows.js';
import { button, emptyState, searchBox } from './widgets.js';

const MOST_ROWS = 200;

export class Table {
  #options;
  #records = [];
  #rows;
  #table;
  #empty = h('div');
  #card = h('div.card', { hidden: true });
  #foot = h('p.list-foot');
  #sorter = h('div.sorter');
  #search;
  element = h('div.stack', this.#card, this.#foot);

  /**
   * `columns` maps each title to `cell(record, isGone)`. The first names the row; the last has its buttons.
   * With `filter`, which is { label, wordsOf(record) }, it has `controls` for the page's head.
   */
  constructor(options) {
    const { name, columns, keyOf, filter } = options;
    const titles = Object.keys(columns);
    const cell = (title, index, content) =>
      index === 0 ? h('th', { scope: 'row' }, content) : h('td', { 'data-label': title }, content);
    const row = (record, isGone) =>
      h(
        'tr',
        titles.map((title, index) => cell(title, index, columns[title](record, isGone))),
      );
    const head = titles.map((title) => h('th', { scope: 'col' }, h('span', title)));

    this.#options = options;
    this.#rows = new SteadyRows(h('tbody'), keyOf, row);
    this.#table = h(`table.records.${name}`, { 'aria-label': name }, h('thead', h('tr', head)), this.#rows.element);
    this.#card.append(this.#table, this.#empty);
    this.#search = filter && searchBox(filter.label, () => this.#startOver());
    this.controls = [this.#sorter, this.#search];
  }

  /** The records come in the order of how much they matter, since only the first are shown. */
  update(records) {
    this.#records = records;
    this.#draw();
  }

  #startOver() {
    this.#rows.clear();
    this.#draw();
  }

  #matching() {
    const wanted = this.#search?.value.toLowerCase().split(' ').filter(Boolean) ?? [];
    if (wanted.length === 0) return this.#records;
    return this.#records.filter((record) => {
      const words = this.#options.filter.wordsOf(record).join(' ').toLowerCase();
      return wanted.every((word) => words.includes(word));
    });
  }

  // A row that has just stopped matching stays, or it would go on showing what it last matched with.
  #draw() {
    const { keyOf, empty, name } = this.#options;
    const matching = this.#matching();
    const first = new Set(matching.slice(0, MOST_ROWS));
    this.#rows.update(this.#records.filter((record) => first.has(record) || this.#rows.has(record)));
    const shown = this.#rows.records;
    const isInOrder = [...first].every((record, index) => keyOf(record) === keyOf(shown[index]));

    this.#card.hidden = false;
    this.#table.hidden = shown.length === 0;
    patch(
      this.#empty,
      shown.length === 0 &&
        (this.#records.length > 0
          ? emptyState('ban', 'Nothing matches', `None of the ${number(this.#records.length)} ${name} fits the filter.`)
          : empty()),
    );
    patch(this.#sorter, !isInOrder && button('Sort again', () => this.#startOver(), { look: 'bare' }));
    patch(
      this.#foot,
      shown.length < matching.length &&
        `${shown.length} of ${number(matching.length)} are shown. Filter to find the rest.`,
    );
  }
}
