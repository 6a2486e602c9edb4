import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { chromium } from 'playwright-core';
import { closeAll, onCleanup } from './rig/cleanup.js';
import { eventually } from './rig/eventually.js';
import { findOnPath } from './rig/process.js';
import { serve } from './rig/sample.js';

const COMPILE_AND_START = 120_000;
let page;
const pageErrors = [];

async function open(url) {
  const executablePath =
    process.env.CHROMIUM_PATH ?? ['chromium', 'chromium-browser', 'google-chrome'].map(findOnPath).find(Boolean);
  if (!executablePath)
    throw new Error('Chromium is needed. Run `sudo apt-get install chromium`, or set CHROMIUM_PATH.');
  const browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
  onCleanup(() => browser.close());
  page = await browser.newPage();
  page.on('pageerror', (error) => pageErrors.push(error.message));
  await page.goto(url);
}

const card = (name) => page.locator(`[data-replica="${name}"]`);
const newestEntry = () => page.locator('#timeline li').first();
const press = (name, within = page) => within.getByRole('button', { name, exact: true }).click();
const shows = (field, expected) =>
  eventually(async () =>
    expect(await page.locator(`.replica [data-field="${field}"]`).allTextContents()).toEqual(expected),
  );

async function savePrice(price, replicas = 3) {
  await page.getByLabel('New price').fill(price);
  await press('Save price');
  await shows('price', Array(replicas).fill(`$${price}`));
  await eventually(async () => {
    expect(await newestEntry().textContent()).toContain(`$${price}`);
    expect(await newestEntry().locator('[data-state="caught-up"]').count()).toBe(replicas);
  });
}

afterEach(() => {
  if (pageErrors.length > 0) throw new Error(`The page threw: ${pageErrors.splice(0).join('; ')}`);
});

describe('the demo', () => {
  let demo;
  beforeAll(async () => {
    demo = await serve('demo');
    await open(demo.url);
  }, COMPILE_AND_START);
  afterAll(closeAll);

  it('shows three replicas that serve from memory with live doorbells', async () => {
    await shows('price', ['$49.00', '$49.00', '$49.00']);
    await shows('tier', ['memory', 'memory', 'memory']);
    await shows('doorbell', ['live', 'live', 'live']);
    await shows('poll', ['5 s', '5 s', '5 s']);
    await shows('ratio', Array(3).fill(expect.stringMatching(/^[1-9]\d+\.\d%$/)));
  });

  it('spreads a new price', async () => {
    await savePrice('19.99');
    expect(await newestEntry().textContent()).toContain('through replica A');
  });

  it('answers a stampede with one database read', async () => {
    await press('Send a stampede');
    await eventually(async () =>
      expect(await newestEntry().textContent()).toMatch(/300 requests in .*, 1 database read/),
    );
  });

  it('polls faster on a replica that has lost its doorbell', async () => {
    await press('Cut doorbell', card('B'));
    await shows('doorbell', ['live', 'down', 'live']);
    await shows('poll', ['5 s', '250 ms', '5 s']);
    await savePrice('21.00');
    await press('Connect', card('B'));
    await shows('doorbell', ['live', 'live', 'live']);
  });

  it('catches up on a replica that is cut off', async () => {
    await press('Cut off', card('C'));
    await shows('connection', ['Redis up', 'Redis up', 'No Redis']);
    await savePrice('22.00');
    await press('Connect', card('C'));
    await shows('connection', ['Redis up', 'Redis up', 'Redis up']);
  });

  it('carries on while Redis is stopped, and recovers', async () => {
    await press('Stop Redis');
    await shows('connection', ['No Redis', 'No Redis', 'No Redis']);
    await savePrice('23.00');
    await press('Start Redis');
    await shows('doorbell', ['live', 'live', 'live']);
    await shows('undelivered', ['0', '0', '0']);
    await savePrice('24.00');
  });

  it('shows a product name as text, and fits a phone', async () => {
    const name = `<img src=x onerror=alert(1)>${'W'.repeat(80)}`;
    const { body } = await demo.call('GET', '/dashboard');
    await fetch(`${body.replicas[0].url}/products/1`, {
      method: 'PATCH',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ name }),
    });
    await shows('product', [name, name, name]);
    await page.setViewportSize({ width: 360, height: 740 });
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
  });

  it('refuses a fault that another site asks for', async () => {
    const response = await fetch(`${demo.url}/faults/redis`, {
      method: 'PUT',
      headers: { 'content-type': 'application/json', origin: 'https://shop.example' },
      body: JSON.stringify({ running: false }),
    });
    expect(response.status).toBe(403);
    expect((await demo.call('GET', '/dashboard')).body.faults.redisRunning).toBe(true);
  });
});

describe('the page of a single sample', () => {
  beforeAll(async () => open((await serve('sample')).url), COMPILE_AND_START);
  afterAll(closeAll);

  it('edits the price, and has no fault controls', async () => {
    await shows('connection', ['Memory only']);
    await savePrice('12.50', 1);
    expect(await page.getByRole('button').allTextContents()).toEqual(['Save price', 'Send a stampede']);
  });
});
