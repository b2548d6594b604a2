// Starts the console, and switches between it and the sign-in page.
import { App } from './app.js';
import { closeDialogs } from './dialog.js';
import { replace } from './dom.js';
import { forgetEdits } from './editor.js';
import { listenToKeys } from './keys.js';
import { loginPage, redeem, takeLoginCode } from './login.js';
import { pollWith } from './poll.js';
import * as session from './session.js';

const root = document.getElementById('app');
let app = null;

function showConsole() {
  if (app) {
    app.route();
    return;
  }
  app = new App();
  replace(root, app.element);
  app.route();
  pollWith(() => app.refresh());
}

function showLogin(why) {
  app = null;
  pollWith(null);
  closeDialogs();
  if (!why) forgetEdits(); // a login that merely ran out keeps them for the next
  document.title = 'Sign in · keygate';
  replace(root, loginPage(why));
}

function show(why) {
  if (session.token()) showConsole();
  else showLogin(why);
}

async function followAddress() {
  const code = takeLoginCode();
  closeDialogs(); // its question was about what was shown before
  show(code ? await redeem(code) : null);
}

session.watch(show);
addEventListener('hashchange', followAddress);
listenToKeys();
followAddress();
