// The inbox's two lists. Neither moves by itself: a settled request keeps its row among the waiting, and new
// decisions stay out of the other list, until the person asks.
import { h, patch } from './dom.js';
import { relative, secondsUntil, sentence, splitLead, timeLeft } from './format.js';
import { icon } from './icons.js';
import { effectBadge, isOpen, stateBadge } from './labels.js';
import { SteadyRows } from './rows.js';
import { line } from './text.js';
import { badge, button } from './widgets.js';

const URGENT_SECONDS = 60;
const PREVIEW_LENGTH = 160; // more than a row has room for

const preview = (text) => line(text.slice(0, PREVIEW_LENGTH).replace(/[ \t\r\n]+/g, ' '));

function deadline(item) {
  return h(
    secondsUntil(item.expires) < URGENT_SECONDS ? 'span.when.urgent' : 'span.when',
    timeLeft(item.expires),
  );
}

function row(item, isGone, selected) {
  const waits = item.state === 'waiting' && !isGone;
  const settled = isGone && isOpen(item) ? badge('Settled') : stateBadge(item);
  const link = { href: `#/pending/${item.id}`, 'aria-current': item.id === selected && 'true' };
  return h(
    'li',
    h(
      waits ? 'a.entry' : 'a.entry.settled',
      link,
      h(
        'span.entry-head',
        waits ? effectBadge(item.effect) : settled,
        waits && item.note && badge('Not sent', 'bad'),
        h('span.who', line(item.sandbox)),
        waits &&
          (item.trifecta || item.warnings.length > 0) &&
          h('span.flag', { role: 'img', 'aria-label': 'Has a warning' }, icon('warning')),
        waits ? deadline(item) : h('span.when', relative(item.decided, '')),
      ),
      h('strong', preview(splitLead(item.impact)[0])),
      h('span.to', preview(item.audience)),
      h('span.gist', preview(item.mail?.subject || item.content)),
    ),
  );
}

export class InboxList {
  #reply = null;
  #showsDecided = false;
  #selected = null;
  #head = h('div.list-head');
  #foot = h('p.list-foot');
  #rows = new SteadyRows(
    h('ul'),
    (item) => item.id,
    (item, isGone) => row(item, isGone, this.#selected),
  );
  element = h('section.list', { 'aria-label': 'Requests' }, this.#head, this.#rows.element, this.#foot);

  get items() {
    return this.#rows.records;
  }

  select(id) {
    this.#selected = id;
    if (this.#reply) this.#draw();
    this.element.querySelector('[aria-current]')?.scrollIntoView({ block: 'nearest' });
  }

  update(reply) {
    this.#reply = reply;
    this.#draw();
  }

  #restart(showsDecided) {
    this.#showsDecided = showsDecided;
    this.#rows.clear();
    this.#draw();
  }

  #draw() {
    const { pending, recent } = this.#reply;
    const listed = recent.filter((item) => this.#rows.has(item));
    if (this.#showsDecided) this.#rows.update(this.items.length ? listed : recent);
    else this.#rows.update([...pending, ...listed]);
    patch(
      this.#head,
      h('div.segments', this.#tab(`Waiting ${pending.length || ''}`, false), this.#tab('Decided', true)),
      this.#catchUpButton(),
    );
    patch(this.#foot, this.#footnote());
  }

  #footnote() {
    if (this.#reply.warning) return sentence(this.#reply.warning);
    if (this.items.length) return null;
    return this.#showsDecided ? 'Nothing has been decided yet.' : 'Nothing is waiting.';
  }

  #tab(label, showsDecided) {
    const pressed = String(showsDecided === this.#showsDecided);
    return button(label.trim(), () => this.#restart(showsDecided), {
      look: 'segment',
      'aria-pressed': pressed,
    });
  }

  #catchUpButton() {
    const { pending, recent } = this.#reply;
    const behind = this.#showsDecided
      ? recent.filter((item) => !this.#rows.has(item)).length
      : this.items.length - pending.length;
    const label = this.#showsDecided ? `Show ${behind} new` : `Clear ${behind} done`;
    return behind > 0 && button(label, () => this.#restart(this.#showsDecided), { look: 'bare' });
  }
}
