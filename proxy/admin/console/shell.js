// What surrounds every view: navigation, the pause button, and the server's health. None of it changes size,
// since that would move the view under the pointer.
import { h, patch } from './dom.js';
import { count, sentence } from './format.js';
import { icon } from './icons.js';
import { showKeys } from './keys.js';
import { signOut } from './login.js';
import { everythingButton } from './pause.js';
import { chosenTheme, nextTheme } from './theme.js';
import { button } from './widgets.js';

// With no admin_listen, each start has another port, and no start keeps a session.
const UNREACHABLE =
  'keygate cannot be reached, so this page may be out of date. If it was restarted, run “keygate console” for a new link.';

function link(page, index, current, waiting) {
  const attributes = {
    href: `#/${page.path}`,
    'data-key': index + 1,
    'aria-current': page === current && 'page',
  };
  return h(
    'a',
    attributes,
    icon(page.symbol),
    h('span', page.title),
    page.path === 'pending' && h('span.count', { 'data-zero': !waiting }, waiting > 99 ? '99+' : waiting),
  );
}

function tools(isPaused, role) {
  const theme = chosenTheme();
  return [
    button(null, showKeys, {
      look: 'bare.with-keyboard',
      symbol: 'keyboard',
      name: 'Keyboard shortcuts',
      key: '?',
    }),
    button(null, nextTheme, { look: 'bare', symbol: theme, name: `Theme: ${theme}` }),
    button(null, signOut, { look: 'bare', symbol: 'leave', name: 'Sign out' }),
    role === 'admin' && everythingButton(isPaused),
  ];
}

function troubleOf(status, error) {
  if (error?.status === 0) return UNREACHABLE;
  if (error) return `This page cannot be refreshed. ${error.message}`;
  if (status.audit_failing) return 'The audit log cannot be written, so every request is refused.';
  if (status.warnings?.length) return sentence(status.warnings[0]);
  return status.policies_differ ? 'The nodes’ policies differ; `keygate status` shows how.' : null;
}

export class Shell {
  #nav = h('nav', { 'aria-label': 'Views' });
  #paused = h('strong.paused-words', { role: 'status' });
  #tools = h('div.tools');
  #trouble = h('div.trouble', { role: 'alert' });
  #arrivals = h('div.unseen', { role: 'status' });
  main = h('main', { tabindex: -1 });
  element = h(
    'div.shell',
    h(
      'button.button.primary.skip',
      { type: 'button', onclick: () => this.main.focus() },
      'Skip to the content',
    ),
    h(
      'header.bar',
      h(
        'a.brand',
        { href: '#/pending', 'aria-label': 'keygate' },
        h('img', { src: 'icon.svg', alt: '', width: 26, height: 26 }),
        h('span', 'keygate'),
      ),
      this.#nav,
      this.#paused,
      this.#tools,
    ),
    this.#trouble,
    this.main,
    this.#arrivals,
  );

  constructor(pagesFor) {
    this.pagesFor = pagesFor;
  }

  /** `error` is why the last poll failed, if it did. */
  update(page, status, error) {
    const { waiting = 0, paused = false, role = 'admin' } = status;
    const trouble = troubleOf(status, error);
    this.element.dataset.role = role;
    this.element.classList.toggle('is-paused', paused);
    this.element.classList.toggle('is-stale', Boolean(error));
    patch(
      this.#nav,
      this.pagesFor(status).map((each, index) => link(each, index, page, waiting)),
    );
    patch(this.#paused, paused && 'All traffic is paused');
    patch(this.#tools, tools(paused, role));
    patch(this.#trouble, trouble && h('p', icon('warning'), trouble));
    patch(this.#arrivals, waiting ? `${count(waiting, 'request')} waiting` : null);
    document.title = `${waiting ? `(${waiting}) ` : ''}${paused ? 'Paused · ' : ''}${page.title} · keygate`;
  }
}
