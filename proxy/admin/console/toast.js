// Short reports of what an action did.
import { h } from './dom.js';
import { icon } from './icons.js';
import { line } from './text.js';

const SHOWN_MS = 6000;
const MOST = 3;

/** One that `stays` has to be dismissed. `link` is { words, href }. It returns a function that dismisses it. */
export function toast(message, { tone = 'good', stays = tone !== 'good', link } = {}) {
  const tray = document.getElementById('toasts');
  const dismiss = () => element.remove();
  const element = h(
    `div.toast.${tone}`,
    { 'data-stays': stays },
    icon(tone === 'good' ? 'check' : 'warning'),
    h('p', line(message), link && [' ', h('a', { href: link.href, onclick: dismiss }, link.words)]),
    h('button.button.bare', { type: 'button', 'aria-label': 'Dismiss', onclick: dismiss }, icon('close')),
  );
  if (tray.children.length >= MOST) (tray.querySelector(':scope > :not([data-stays])') ?? tray.firstChild).remove();
  tray.append(element);
  if (!stays) setTimeout(dismiss, SHOWN_MS);
  return dismiss;
}
