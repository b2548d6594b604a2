// Small parts that every view uses.
import { ApiError } from './api.js';
import { h } from './dom.js';
import { icon } from './icons.js';
import { pollNow } from './poll.js';
import { toast } from './toast.js';

export function failureOf(error) {
  if (!(error instanceof ApiError)) throw error;
  return error.status ? error.message : `${error.message} Check whether it took effect before you try again.`;
}

// The second half of a double click is ignored, since the first may have changed what the button does.
async function press(event, action) {
  const target = event.currentTarget;
  if (event.detail > 1 || target.ariaBusy || target.ariaDisabled === 'true') return;
  target.ariaBusy = 'true';
  try {
    await action();
  } catch (error) {
    toast(failureOf(error), { tone: 'bad' });
  } finally {
    target.ariaBusy = null;
    pollNow();
  }
}

/**
 * `key` is its shortcut, and `name` says more than its label to a screen reader. One that is `guarded` acts with no
 * further question, so typing must not press it. The rest are attributes.
 */
export function button(label, action, { look = 'plain', symbol, key, name, guarded, ...attributes } = {}) {
  return h(
    `button.button.${look}`,
    {
      type: 'button',
      'data-key': key,
      'data-guarded': guarded,
      'aria-label': name,
      title: label ? null : name,
      onclick: (event) => press(event, action),
      ...attributes,
    },
    symbol && icon(symbol),
    label && h('span', label),
  );
}

export function badge(words, tone = 'neutral') {
  return h(`span.badge.${tone}`, words);
}

export function notice(tone, ...content) {
  return h(
    `div.notice.${tone}`,
    icon({ good: 'check', neutral: 'info' }[tone] ?? 'warning'),
    h('div', content),
  );
}

/** A definition list of the [term, value] pairs that have a value. */
export function facts(pairs) {
  return h(
    'dl.facts',
    pairs.map(([term, value]) => (value ? h('div', h('dt', term), h('dd', value)) : null)),
  );
}

/** `example` is the policy or the command that makes something appear. */
export function emptyState(symbol, title, words, example) {
  return h(
    'div.empty',
    h('span.emblem', icon(symbol)),
    h('h2', title),
    h('p', words),
    example && h('pre', example),
  );
}

export function pageHead(title, words, ...controls) {
  return h('header.page-head', h('div', h('h1', title), h('p', words)), h('div.controls', controls));
}

export function searchBox(label, changed) {
  return h('input', {
    type: 'search',
    placeholder: label,
    'aria-label': label,
    'data-key': '/',
    oninput: changed,
  });
}

/** `options` maps values to labels. */
export function choice(attributes, options) {
  return h(
    'select',
    attributes,
    Object.entries(options).map(([value, label]) => h('option', { value }, label)),
  );
}
