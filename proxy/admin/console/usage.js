// Tokens and cost, by sandbox, owner, key or model.
import { get } from './api.js';
import { h, replace } from './dom.js';
import { dollars, number } from './format.js';
import { Table } from './table.js';
import { line } from './text.js';
import { choice, emptyState, pageHead } from './widgets.js';

const GROUPINGS = { sandbox: 'Sandbox', owner: 'Owner', credential: 'Key', model: 'Model' };

const tokensOf = (sum) => sum.input_tokens + sum.output_tokens;
const dearestFirst = (a, b) => b.cost - a.cost || tokensOf(b) - tokensOf(a);
const noted = (words, amount, note) => [words, amount > 0 && h('small', `${number(amount)} ${note}`)];

function tableOf(grouping) {
  return new Table({
    name: 'usage',
    columns: {
      [GROUPINGS[grouping]]: ({ name }) => (name === null ? '(none)' : line(name)),
      Calls: (sum) => noted(number(sum.calls), sum.estimated, 'estimated'),
      'Tokens in': (sum) => noted(number(sum.input_tokens), sum.cached_tokens, 'cached'),
      'Tokens out': (sum) => number(sum.output_tokens),
      Cost: (sum) => (sum.unpriced === sum.calls ? 'No price' : noted(dollars(sum.cost), sum.unpriced, 'with no price')),
    },
    keyOf: (sum) => sum?.name ?? '',
    empty: () =>
      emptyState('coin', 'No calls to a model yet', 'The log has those from before:', 'keygate report --by model'),
  });
}

export class UsageView {
  #usage = null;
  #table = tableOf('sandbox');
  #holder = h('div', this.#table.element);
  #grouping = choice(
    { 'aria-label': 'Group by', onchange: () => this.#regroup() },
    { sandbox: 'By sandbox', owner: 'By owner', credential: 'By key', model: 'By model' },
  );

  element = h(
    'div.page',
    pageHead('Usage', 'What calls to models have used through this server since it started.', this.#grouping),
    this.#holder,
  );

  #regroup() {
    this.#table = tableOf(this.#grouping.value);
    replace(this.#holder, this.#table.element);
    this.#draw();
  }

  #draw() {
    if (this.#usage) this.#table.update(this.#usage[this.#grouping.value].sort(dearestFirst));
  }

  async refresh() {
    this.#usage = await get('usage');
    this.#draw();
  }
}
