// Opens the page in Chromium, and acts on it as a visitor would.
import { afterEach, expect } from '@jest/globals';
import { chromium } from 'playwright-core';
import { onCleanup } from '../rig/cleanup.js';
import { eventually } from '../rig/eventually.js';
import { findOnPath } from '../rig/process.js';
import { serve } from '../rig/sample.js';

export const COMPILE_AND_START = 120_000;
export let page, server;
const pageErrors = [];

export async function open(app) {
  server = await serve(app);
  const executablePath =
    process.env.CHROMIUM_PATH ?? ['chromium', 'chromium-browser', 'google-chrome'].map(findOnPath).find(Boolean);
  if (!executablePath)
    throw new Error('Chromium is needed. Run `sudo apt-get install chromium`, or set CHROMIUM_PATH.');
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  onCleanup(() => browser.close());
  page = await browser.newPage({ viewport: { width: 1280, height: 768 } });
  page.setDefaultTimeout(10_000);
  page.on('pageerror', (error) => pageErrors.push(error.message));
  await page.goto(server.url);
}

/** Stops the demo, and starts another at the same address, under the open page. */
export async function restartDemo(env) {
  server.signal('SIGTERM');
  await server.exited;
  server = await serve('demo', { PORT: new URL(server.url).port, ...env });
}

export const card = (name) => page.locator(`[data-replica="${name}"]`);
export const panel = (name) => page.getByRole('region', { name, exact: true });
export const button = (name, within = page) => within.getByRole('button', { name, exact: true });
export const entry = (index = 0) => page.locator('#timeline li').nth(index);
export const timeline = async () => (await server.call('GET', '/dashboard')).body.timeline;
export const pidOf = async (name) => (await server.call('GET', `/dashboard/replicas/${name}`)).body.status.pid;
export const expectText = (locator, text, timeout) =>
  eventually(async () => expect(await locator.innerText()).toMatch(text), timeout);
export const expectNoText = (locator, text) =>
  eventually(async () => expect(await locator.innerText()).not.toMatch(text));
export const tones = (locator) => locator.evaluateAll((nodes) => nodes.map((node) => node.dataset.tone));
export const shows = (field, expected) =>
  eventually(async () =>
    expect(await page.locator(`.replica [data-field="${field}"]`).allTextContents()).toEqual(expected),
  );
export const expectBars = (within, states) =>
  eventually(async () =>
    expect(await within.locator('.bar').evaluateAll((bars) => bars.map((bar) => bar.dataset.state))).toEqual(states),
  );
export const settled = () =>
  eventually(async () => (await page.locator('[aria-disabled="true"]').count()) === 0, 30_000);

export async function press(name, within = page) {
  await button(name, within).click();
  await settled();
}

export async function submitPrice(price, through = 'A') {
  await page.getByLabel('New price').fill(price);
  await page.getByLabel('Write through').selectOption(through);
  await press('Save price');
}

export async function savePrice(price, replicas = 3) {
  await submitPrice(price);
  await shows('price', Array(replicas).fill(`$${price}`));
  await expectText(entry(), `$${price}`);
  await expectBars(entry(), Array(replicas).fill('caught-up'));
}

export async function expectAllConnected() {
  await shows('connection', ['Redis up', 'Redis up', 'Redis up']);
  await shows('doorbell', ['live', 'live', 'live']);
  await shows('undelivered', ['0', '0', '0']);
}

export async function cutOff(name) {
  await press('Cut off', card(name));
  await expectText(card(name), 'No Redis');
}

afterEach(() => {
  if (pageErrors.length > 0) throw new Error(`The page threw: ${pageErrors.splice(0).join('; ')}`);
});
