// Line icons on a grid of 20, drawn in the colour of the text around them.
import { svg } from './dom.js';

const RING = 'M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15z';

const PATHS = {
  back: 'M12 4.5 6.5 10l5.5 5.5',
  ban: `${RING}M4.7 4.7l10.6 10.6`,
  box: 'M10 2.5 17 6v8l-7 3.5L3 14V6zM3 6l7 3.5L17 6M10 9.5v8',
  check: 'M4 10.5l4 4 8-9',
  clip: 'M16 9.5l-6 6a3.7 3.7 0 0 1-5.3-5.2L11 4a2.5 2.5 0 0 1 3.6 3.5l-6.2 6.2a1.2 1.2 0 0 1-1.8-1.7L12 6.5',
  clock: `${RING}M10 6v4l2.5 2`,
  close: 'M5 5l10 10M15 5 5 15',
  coin: `${RING}M12.3 7.3H9.2a1.35 1.35 0 0 0 0 2.7h1.6a1.35 1.35 0 0 1 0 2.7H7.7M10 5.6v1.7M10 12.7v1.7`,
  dark: 'M16.5 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8.5 8.5z',
  download: 'M10 3v10M6 9.5l4 4 4-4M4 17h12',
  edit: 'M13.5 3.5l3 3L7 16l-4 1 1-4zM11.5 5.5l3 3',
  grant: 'M10 2.5l6 2v5c0 4-2.5 6.5-6 8-3.5-1.5-6-4-6-8v-5zM7.5 10l2 2 3-4',
  inbox: 'M2.5 11 5 4h10l2.5 7v5h-15zM2.5 11H7l1 2h4l1-2h4.5',
  info: `${RING}M10 9.5v4M10 6.5v.1`,
  key: 'M6.5 10a3.5 3.5 0 1 0 0 7 3.5 3.5 0 0 0 0-7zM9 11l7.5-7.5M14 6l2.5 2.5M11.8 8.2l1.7 1.7',
  keyboard: 'M2 5h16v10H2zM5.5 8.5h.1M8.5 8.5h.1M11.5 8.5h.1M14.5 8.5h.1M7 12h6',
  leave: 'M8 3.5H4v13h4M13 6.5l3.5 3.5-3.5 3.5M16.5 10H8',
  light:
    'M10 7a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM10 2v2M10 16v2M2 10h2M16 10h2M4.3 4.3l1.4 1.4M14.3 14.3l1.4 1.4M4.3 15.7l1.4-1.4M14.3 5.7l1.4-1.4',
  next: 'M8 4.5l5.5 5.5L8 15.5',
  pause: 'M7 4.5v11M13 4.5v11',
  play: 'M6 4l10 6-10 6z',
  pulse: 'M2 10h3.5L8 4l4 12 2.5-6H18',
  system: `${RING}M10 2.5v15M10 7l3.5-3.5M10 11l6-5.5M10 15l7.4-6.5`,
  warning: 'M10 3l8 13.5H2zM10 8.5v3.5M10 14.2v.1',
};

export function icon(name) {
  const attributes = { class: 'icon', viewBox: '0 0 20 20', 'aria-hidden': 'true' };
  return svg('svg', attributes, svg('path', { d: PATHS[name] }));
}
