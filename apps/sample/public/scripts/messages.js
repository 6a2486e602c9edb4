import { instantiate, show } from './dom.js';
import { outcomeView } from './timeline.js';

const messages = [];

/** What is written beneath one form: the server's reply, or a problem. */
export class Message {
  #fields = instantiate('outcome');
  #showReply = outcomeView(this.#fields);
  #reply = {};
  #shownAt = 0;

  constructor(form) {
    form.append(this.#fields.root);
    messages.push(this);
  }

  setReply(reply) {
    this.#reply = reply;
    this.#shownAt = performance.now();
    this.#showReply(reply);
  }

  setProblem(text) {
    show(this.#fields.problem, text, 'bad');
  }

  /** Develops with its entry on the timeline, and goes when it is no longer sure to hold. */
  follow({ timeline, faults }, askedAt) {
    // That state may be from before the reply.
    if (askedAt < this.#shownAt) return;
    const { id, about } = this.#reply;
    const current = id ? timeline.find((entry) => entry.id === id) : this.#reply;
    const isOver = about && faults?.states[about.subject] !== about.state;
    this.#reply = current && !isOver ? current : {};
    this.#showReply(this.#reply);
  }
}

export function followState(state, askedAt) {
  for (const message of messages) message.follow(state, askedAt);
}

export function clearProblems() {
  for (const message of messages) message.setProblem('');
}

export function clearMessages() {
  clearProblems();
  for (const message of messages) message.setReply({});
}
