// The console of someone who is signed in: shows the view that the address names, and keeps it fresh.
//
// A view has an `element` and `refresh(status)`, and may have `show(id, query)` for the rest of the address.
import { ApiError, get } from './api.js';
import { replace } from './dom.js';
import { GrantsView } from './grants.js';
import { InboxView } from './inbox.js';
import { pollNow } from './poll.js';
import { SandboxesView } from './sandboxes.js';
import { SecretsView } from './secrets.js';
import { checkSends } from './sending.js';
import { Shell } from './shell.js';
import { TrafficView } from './traffic.js';
import { UsageView } from './usage.js';

// `role` may see the page, as may an admin and a viewer. A developer sees their own part of each page that has one.
const PAGES = [
  { path: 'pending', title: 'Inbox', symbol: 'inbox', View: InboxView, role: 'approver' },
  { path: 'traffic', title: 'Traffic', symbol: 'pulse', View: TrafficView },
  { path: 'grants', title: 'Grants', symbol: 'grant', View: GrantsView, role: 'approver' },
  { path: 'secrets', title: 'Secrets', symbol: 'key', View: SecretsView, role: 'issuer' },
  { path: 'sandboxes', title: 'Sandboxes', symbol: 'box', View: SandboxesView, role: 'issuer' },
  { path: 'usage', title: 'Usage', symbol: 'coin', View: UsageView },
];

function pagesFor({ role = 'admin' }) {
  return PAGES.filter((page) => ['admin', 'viewer', page.role].includes(role) || (role === 'developer' && page.role));
}

export class App {
  #shell = new Shell(pagesFor);
  #status = {};
  #error = null;
  #page = null;
  #view = null;
  element = this.#shell.element;

  route() {
    const [, address, query] = location.hash.match(/^([^?]*)\??(.*)$/s);
    const [, path, id] = address.split('/');
    const pages = pagesFor(this.#status);
    const page = pages.find((each) => each.path === path) ?? pages[0];
    if (page !== this.#page) this.#open(page);
    this.#view.show?.(id, new URLSearchParams(query));
    this.#shell.update(page, this.#status, this.#error);
    pollNow();
  }

  #open(page) {
    this.#view = new page.View();
    replace(this.#shell.main, this.#view.element);
    if (this.#page) this.#shell.main.focus();
    this.#page = page;
  }

  async refresh() {
    try {
      this.#status = await get('status');
      if (!pagesFor(this.#status).includes(this.#page)) this.#open(pagesFor(this.#status)[0]);
      await checkSends();
      await this.#view.refresh(this.#status);
      this.#error = null;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      this.#error = error;
    }
    if (this.element.isConnected) this.#shell.update(this.#page, this.#status, this.#error);
  }
}
