// The part of the audit log that meets some filters, as entries: a request with its response, an alarm, or a change.
// New lines come from the server's memory, and older ones from a search of its files.
import { post } from './api.js';

export class Journal {
  #filters;
  #after = null;
  #before = null;
  #entries = new Map();
  #requestsById = new Map();
  /** Lines that came too fast to be fetched. */
  skipped = 0;
  /** The search has nothing more to read. */
  isComplete = false;
  /** The time of the oldest line that it has read. */
  reached = null;
  hasFiles = true;

  constructor(filters) {
    this.#filters = filters;
  }

  /** Newest first. An entry is { key, line, response }, and is replaced when it changes. */
  get entries() {
    return [...this.#entries.values()].sort((a, b) => b.line.seq - a.line.seq);
  }

  get hasStarted() {
    return this.#after !== null;
  }

  /** The `seq` of the log's last line, as of the last fetch; null before the first. */
  get newest() {
    return this.hasStarted ? Math.max(Number(this.#after), this.entries[0]?.line.seq ?? 0) : null;
  }

  async fetchNew() {
    const reply = await post('traffic', { ...this.#filters, after: this.#after ?? undefined });
    this.skipped += reply.skipped;
    this.#after = reply.after;
    this.#add(reply.lines);
  }

  /** Only once it has started, or the lines between the two calls would be in neither. */
  async fetchOlder() {
    const reply = await post('traffic/search', { ...this.#filters, before: this.#before ?? undefined });
    this.#before = reply.before;
    this.isComplete = reply.before === null;
    this.reached = reply.reached ?? this.reached;
    this.hasFiles = reply.has_files;
    this.#add(reply.lines);
  }

  /** The search then starts over, to find the forgotten ones again. */
  keepNewest(amount) {
    for (const { key, line } of this.entries.slice(amount)) {
      this.#entries.delete(key);
      this.#requestsById.get(line.id)?.delete(key);
      if (!this.#requestsById.get(line.id)?.size) this.#requestsById.delete(line.id);
    }
    this.#before = this.reached = null;
    this.isComplete = false;
  }

  #add(lines) {
    for (const line of lines) {
      if (line.event === 'response') this.#addResponse(line);
      else if (!this.#entries.has(line.chain)) this.#addEntry(line);
    }
  }

  #addEntry(line) {
    this.#entries.set(line.chain, { key: line.chain, line });
    if (line.event !== 'request') return;
    this.#requestsById.set(line.id, (this.#requestsById.get(line.id) ?? new Set()).add(line.chain));
  }

  // A request that was approved has two lines. A response belongs to the last one before it.
  #addResponse(response) {
    const [entry] = [...(this.#requestsById.get(response.id) ?? [])]
      .map((key) => this.#entries.get(key))
      .filter(({ line }) => line.seq < response.seq)
      .sort((a, b) => b.line.seq - a.line.seq);
    if (entry && !entry.response) this.#entries.set(entry.key, { ...entry, response });
  }
}
