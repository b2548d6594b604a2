// Calls to the admin API.
import { sentence } from './format.js';
import * as session from './session.js';
import { toast } from './toast.js';

const PATIENCE_MS = 15000;
const CHANGE_PATIENCE_MS = 45000; // it may wait for another node's lease
const UNREACHABLE = 'keygate did not answer.';

/** `status` is 0 if there was no answer. */
export class ApiError extends Error {
  constructor(status, reply) {
    super(sentence(reply.error ?? `the answer was ${status}`));
    this.status = status;
    this.reply = reply;
  }
}

async function exchange(path, token, input) {
  const headers = {};
  if (token) headers.Authorization = `Bearer ${token}`;
  if (input) headers['Content-Type'] = 'application/json';
  const response = await fetch(`/v1/${path}`, {
    method: input ? 'POST' : 'GET',
    headers,
    body: input && JSON.stringify(input),
    cache: 'no-store',
    signal: AbortSignal.timeout(input ? CHANGE_PATIENCE_MS : PATIENCE_MS),
  });
  return [response.status, await response.json()];
}

/** A GET, or with `input` a POST, under a token that need not be the session's. */
export async function callWith(token, path, input) {
  const [status, reply] = await exchange(path, token, input).catch(() => [0, { error: UNREACHABLE }]);
  if (status !== 200) throw new ApiError(status, reply);
  return reply;
}

async function call(path, input) {
  const token = session.token();
  try {
    return await callWith(token, path, input);
  } catch (error) {
    if (error.status === 401 && token && token === session.token()) {
      session.end('Your login has expired or was revoked. Sign in again.');
    }
    throw error;
  }
}

export const get = (path) => call(path);

/** A change that succeeds may still have something to tell, such as that it could not be logged. */
export async function post(path, input = {}) {
  const reply = await call(path, input);
  if (reply.warning) toast(sentence(reply.warning), { tone: 'warn' });
  return reply;
}
