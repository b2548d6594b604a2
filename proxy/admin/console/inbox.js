// The inbox: a list, and beside it the one request that the address names. Only that one can be decided, and
// another takes its place only when the person asks.
import { get } from './api.js';
import { h, patch, replace } from './dom.js';
import { icon } from './icons.js';
import { InboxList } from './inbox-list.js';
import { ItemPane } from './item.js';
import { button, emptyState } from './widgets.js';

const sideBySide = matchMedia('(min-width: 860px)');

const EXAMPLE = `[profile default]
; The agent waits for you:
submit = ask
; It goes on, and you decide later:
irreversible = queue`;

function nothingWaits() {
  return emptyState(
    'inbox',
    'Nothing needs you',
    [
      'Requests come here when the policy says so. Add lines like these, then run ',
      h('code', 'keygate reload'),
      '.',
    ],
    EXAMPLE,
  );
}

export class InboxView {
  #list = new InboxList();
  #pane = null;
  #listScroll = 0;
  #steps = h('div.steps');
  #slot = h('div.slot');
  element = h(
    'div.inbox',
    h('h1.unseen', 'Inbox'),
    this.#list.element,
    h('div.reader', this.#steps, this.#slot),
  );

  show(id) {
    if (this.#pane && id === this.#pane.id) return;
    this.#open(id);
    this.#pane?.focus();
  }

  #open(id) {
    const page = this.element.parentElement; // which scrolls the list on a phone, where a request hides it
    const returnsToList = this.#pane && !id;
    if (!this.#pane) this.#listScroll = page.scrollTop;
    const summary = this.#list.items.find((item) => item.id === id);
    this.#pane = id ? new ItemPane(id, summary) : null;
    this.element.classList.toggle('has-item', Boolean(id));
    this.#list.select(id);
    replace(this.#slot, this.#pane?.element);
    if (returnsToList) page.scrollTop = this.#listScroll;
    this.#drawSteps();
  }

  async refresh() {
    const reply = await get('pending');
    if (!this.element.isConnected) return;
    this.#list.update(reply);
    if (!this.#pane) this.#fillEmptySlot(reply.pending[0]);
    this.#drawSteps();
    await this.#pane?.refresh([...reply.pending, ...reply.recent]);
  }

  #fillEmptySlot(oldest) {
    if (oldest && sideBySide.matches) {
      history.replaceState(null, '', `#/pending/${oldest.id}`);
      this.#open(oldest.id);
    } else {
      patch(this.#slot, !oldest && nothingWaits());
    }
  }

  // It does not wait for the address to change, or the next key would still be for the request before.
  #stepButton(item, symbol, name, key) {
    const open = () => {
      history.pushState(null, '', `#/pending/${item.id}`);
      this.show(item.id);
    };
    return button(null, open, { look: 'bare', symbol, name, key, 'aria-disabled': String(!item) });
  }

  #drawSteps() {
    const { items } = this.#list;
    const index = items.findIndex((item) => item.id === this.#pane?.id);
    patch(
      this.#steps,
      this.#pane && [
        h('a.button.bare.to-list', { href: '#/pending' }, icon('back'), 'Inbox'),
        h('span.place', index >= 0 && `${index + 1} of ${items.length}`),
        this.#stepButton(items[index - 1], 'back', 'Previous request', 'k'),
        this.#stepButton(items[index + 1], 'next', 'Next request', 'j'),
      ],
    );
  }
}
