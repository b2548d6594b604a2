// Follows the requests that this tab has approved until their outcome is known, whichever view is open.
import { get } from './api.js';
import { stopEditing } from './editor.js';
import { sentence, splitLead } from './format.js';
import { wasTurnedDown } from './labels.js';
import { toast } from './toast.js';

const SAVED = 'keygate.sending';

const followed = () => JSON.parse(sessionStorage.getItem(SAVED) ?? '[]');
const save = (ids) => sessionStorage.setItem(SAVED, JSON.stringify(ids));

export const isOnItsWay = (id) => followed().includes(id);
export const follow = (id) => save([...followed(), id]);

function troubleOf(item) {
  if (item.state === 'sent' && !wasTurnedDown(item)) return null;
  if (item.state === 'sent') return item.note ? sentence(item.note) : `The origin answered ${item.status}.`;
  if (item.state === 'unknown') return 'It may or may not have been sent.';
  return sentence(item.note ?? 'it was not sent');
}

// keygate forgets an edit that it could not send, and approving again must not send the original instead.
function conclude(item) {
  const href = `#/pending/${item.id}`;
  const trouble = troubleOf(item);
  save(followed().filter((id) => id !== item.id));
  if (item.state === 'sent' || item.state === 'unknown') stopEditing(item.id);
  if (trouble && location.hash !== href)
    toast(`${splitLead(item.impact)[0]}: ${trouble}`, { tone: 'bad', link: { words: 'Open it', href } });
}

export async function checkSends() {
  for (const id of followed()) {
    const item = await get(`pending/${id}`).catch((error) => {
      if (error.status !== 404 && error.status !== 403) throw error;
      save(followed().filter((each) => each !== id));
    });
    if (item && item.state !== 'sending') conclude(item);
  }
}
