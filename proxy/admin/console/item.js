// One pending request, with the buttons that decide it.
import { get, post } from './api.js';
import { encodeText } from './base64.js';
import { cautions, heading, message } from './brief.js';
import { h, patch, replace } from './dom.js';
import { editorOf, startEditing, stopEditing } from './editor.js';
import { sentence } from './format.js';
import { isOpen } from './labels.js';
import { outcome } from './outcome.js';
import { pollNow } from './poll.js';
import { askForGrant, askForReason, askToDiscard } from './questions.js';
import { follow, isOnItsWay } from './sending.js';
import { line } from './text.js';
import { toast } from './toast.js';
import { whole } from './whole.js';
import { button, emptyState, failureOf, notice } from './widgets.js';

// A press this soon after the request appeared or changed was meant for whatever was there before.
const ARMING_MS = 400;

const USUAL_SEND_MS = 250;
const ID = /^[0-9a-f]{16}$/;

const CHANGEABLE = ['state', 'note', 'status', 'edited', 'audience', 'content', 'impact'];
const differs = (summary, item) => CHANGEABLE.some((key) => summary[key] !== item[key]);

export class ItemPane {
  #summary;
  #item = null;
  #isMissing = false;
  #wasDecided = false;
  #arming = 0;
  #refusal = null;
  #lostVerb = null; // of a decision that was refused, which matters still if another's then settles it
  #shownEditor = null;
  #head = h('header');
  #cautions = h('div.stack');
  #message = h('div.stack');
  #whole = h('div.stack');
  #result = h('div.result', { role: 'status' });
  #buttons = h('div.decide');
  #body = h(
    'div.item-body',
    { tabindex: -1 },
    h('div.stack', this.#head, this.#cautions, this.#message, this.#whole),
  );
  element = h(
    'article.item',
    { 'aria-label': 'Request' },
    this.#body,
    h('footer', this.#result, this.#buttons),
  );

  /** `summary` is the list's, if it has one. With that it can be rejected before the rest has been fetched. */
  constructor(id, summary) {
    this.id = id;
    this.#summary = summary;
    if (summary?.state === 'waiting') patch(this.#buttons, this.#rejectButton());
  }

  /** On the part that scrolls, so that the arrow keys read on. */
  focus() {
    this.#body.focus();
  }

  /** The whole request can be large, so it is fetched only when the list's summary of it has changed. */
  async refresh(summaries) {
    if (this.#isMissing) return;
    const summary = summaries.find((each) => each.id === this.id);
    if (this.#isStale(summary)) {
      await this.#load();
    } else if (this.#editor !== this.#shownEditor) {
      this.#drawMessage();
    } else {
      this.#item.expires = summary?.expires ?? this.#item.expires; // it moves when its sandbox is renewed
      this.#drawState();
    }
  }

  #isStale(summary) {
    if (!this.#item || this.#wasDecided) return true; // a send may fail, and leave the summary as it was
    return summary ? differs(summary, this.#item) : isOpen(this.#item);
  }

  async #load() {
    try {
      if (ID.test(this.id)) this.#show(await get(`pending/${this.id}`));
      else this.#showMissing();
    } catch (error) {
      if (error.status !== 404) throw error;
      this.#showMissing();
    }
  }

  #showMissing() {
    this.#isMissing = true;
    replace(
      this.element,
      emptyState(
        'ban',
        'No such request',
        'It may have been settled long ago. The log has its story:',
        `keygate log --id ${ID.test(this.id) ? this.id : 'ID'}`,
      ),
    );
  }

  #show(item) {
    this.#item = item;
    this.#wasDecided = false;
    if (item.state === 'sending') setTimeout(pollNow, USUAL_SEND_MS);
    clearTimeout(this.#arming);
    this.#arming = setTimeout(() => {
      this.#arming = 0;
      this.#drawState();
    }, ARMING_MS);
    replace(this.#whole, whole(item));
    this.#drawMessage();
  }

  get #editor() {
    return isOnItsWay(this.id) && this.#item.state !== 'waiting' ? undefined : editorOf(this.id);
  }

  #drawMessage() {
    const editor = this.#editor;
    this.#shownEditor = editor;
    const isOvertaken = editor && this.#item.state !== 'waiting';
    replace(
      this.#message,
      (!editor || isOvertaken) && message(this.#item),
      isOvertaken &&
        notice('warn', 'This request was settled while you were editing it. Your text is below.'),
      editor?.element,
    );
    this.#drawState();
  }

  #drawState() {
    const item = this.#item;
    const waits = item.state === 'waiting';
    const refusal = this.#refusal ?? (item.note && sentence(item.note));
    const hadFocus = this.#buttons.contains(document.activeElement);
    patch(this.#head, heading(item));
    patch(this.#cautions, cautions(item));
    patch(this.#result, waits ? refusal && notice('bad', line(refusal)) : this.#outcome());
    patch(this.#buttons, waits ? this.#decisionButtons() : this.#editor && this.#editButton());
    if (hadFocus && !waits) this.focus();
  }

  #outcome() {
    const isLost = this.#lostVerb && !(this.#lostVerb === 'reject' && this.#item.state === 'rejected');
    const decision = this.#lostVerb === 'reject' ? 'rejection' : 'approval';
    return [
      isLost && notice('bad', h('strong', `Your ${decision} came too late.`), ' It had been settled already.'),
      outcome(this.#item, isLost),
    ];
  }

  // Its dialog shows what it is about, so it need not wait to be armed.
  #rejectButton() {
    const attributes = { look: 'stop', symbol: 'close', key: 'r', 'data-not-for': 'viewer' };
    return button('Reject…', () => this.#reject(), attributes);
  }

  #decisionButtons() {
    const armed = { 'aria-disabled': String(this.#arming !== 0), 'data-not-for': 'viewer' };
    const label = this.#editor ? 'Approve edit' : 'Approve';
    return [
      button(label, () => this.#approve({}), {
        look: 'primary',
        symbol: 'check',
        key: 'Ctrl+Enter',
        guarded: true,
        ...armed,
      }),
      button('Grant…', () => this.#approveWithGrant(), {
        symbol: 'grant',
        key: 'g',
        title: 'Approve, with a standing grant',
        ...armed,
      }),
      (this.#item.editable !== null || this.#editor) && this.#editButton(),
      this.#rejectButton(),
    ];
  }

  #editButton() {
    const toggle = async () => {
      if (!this.#editor) startEditing(this.#item);
      else if (this.#editor.change === null || (await askToDiscard())) stopEditing(this.id);
      else return;
      this.#refusal = null;
      this.#drawMessage();
      this.#editor?.focus();
    };
    return this.#editor
      ? button('Discard', toggle, { name: 'Discard the edit' })
      : button('Edit', toggle, { symbol: 'edit', key: 'e', 'data-not-for': 'viewer' });
  }

  async #approve(limits) {
    const editor = this.#editor;
    const change = editor?.change ?? null;
    const edit = change === null ? {} : { body: encodeText(change) };
    const reply = await this.#decide('approve', { ...limits, ...edit });
    if (reply?.kind === 'queue') follow(this.id);
    if (reply?.grant) toast(`${reply.sandbox} has a standing grant. You can end it under Grants.`);
  }

  async #approveWithGrant() {
    const limits = await askForGrant(this.#item);
    if (limits) await this.#approve(limits);
  }

  async #reject() {
    const input = await askForReason(this.#item ?? this.#summary);
    if (input && (await this.#decide('reject', input))) stopEditing(this.id);
  }

  /** Resolves to null if it was refused. The poll that follows shows the outcome. */
  async #decide(verb, input) {
    try {
      const reply = await post(`pending/${this.id}/${verb}`, input);
      this.#refusal = this.#lostVerb = null;
      this.#wasDecided = true;
      return reply;
    } catch (error) {
      this.#refusal = failureOf(error);
      this.#lostVerb = error.status === 409 && error.reply.state ? verb : null;
      if (this.element.isConnected && this.#item) this.#drawState();
      else toast(this.#refusal, { tone: 'bad', link: { words: 'Open it', href: `#/pending/${this.id}` } });
      return null;
    }
  }
}
