import { clearProblems, Message } from './messages.js';
import { post } from './server.js';

/** Makes a form post its fields to its action, and show the outcome beneath itself. */
export function connectForm(form) {
  const message = new Message(form);

  // The first click may be answered before the second comes, so being busy does not stop a double click or a held key.
  form.onclick = (event) => {
    if (event.detail > 1 && event.target.matches('button')) event.preventDefault();
  };
  form.onkeydown = (event) => {
    if (event.repeat && event.key === 'Enter') event.preventDefault();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (event.submitter.ariaDisabled !== 'true') void submit(form, event.submitter, message);
  };
}

async function submit(form, button, message) {
  clearProblems();
  setBusy(form, true);
  message.setReply({ text: 'Working…' });
  try {
    const fields = Object.fromEntries(new FormData(form, button));
    message.setReply(await post(button.getAttribute('formaction') ?? form.action, fields));
  } catch (error) {
    message.setReply({});
    message.setProblem(error.message);
  }
  setBusy(form, false);
}

/** Not `disabled`, which would take the focus away. */
function setBusy(form, busy) {
  for (const button of form.querySelectorAll('button')) button.ariaDisabled = String(busy);
}

/** Marks the buttons whose values are in force. */
export function showSwitches(root, switches = {}) {
  for (const [name, value] of Object.entries(switches)) {
    for (const button of root.querySelectorAll(`button[name="${name}"]`)) {
      button.ariaPressed = String(button.value === value);
    }
  }
}
