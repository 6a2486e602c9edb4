import { afterAll, afterEach, beforeAll, describe, expect, it } from '@jest/globals';
import { closeAll } from '../rig/cleanup.js';
import { eventually } from '../rig/eventually.js';
import { gate } from '../rig/gate.js';
import {
  button,
  card,
  COMPILE_AND_START,
  cutOff,
  entry,
  expectAllConnected,
  expectBars,
  expectText,
  open,
  page,
  panel,
  pidOf,
  press,
  savePrice,
  server,
  settled,
  shows,
  submitPrice,
  timeline,
} from './browser.js';

describe('the demo', () => {
  beforeAll(() => open('demo'), COMPILE_AND_START);
  afterAll(closeAll);
  afterEach(async () => {
    for (const replica of 'ABC') await server.call('POST', '/faults/link', { replica, link: 'connected' });
    await expectAllConnected();
  });

  it('shows three replicas that serve from memory with live doorbells', async () => {
    await shows('price', ['$49.00', '$49.00', '$49.00']);
    await shows('tier', ['memory', 'memory', 'memory']);
    await shows('doorbell', ['live', 'live', 'live']);
    await shows('poll', ['5 s', '5 s', '5 s']);
    await shows('ratio', Array(3).fill(expect.stringMatching(/^[1-9]\d+\.\d%$/)));
  });

  it('explains every control and every figure', async () => {
    const explained = await panel('What the cards mean').locator('dt').allTextContents();
    const onCard = await card('A').locator('dt, button').allTextContents();
    for (const term of [...onCard, 'Behind']) expect(explained.join()).toContain(term);
    expect(await page.locator('#showings .hint, #faults .hint').allInnerTexts()).toEqual(
      Array(7).fill(expect.stringMatching(/\w+ \w+.*\./)),
    );
  });

  it('spreads a new price', async () => {
    await savePrice('19.99');
    await expectText(entry(), 'through replica A');
  });

  it('takes a decimal comma, and keeps what it cannot read for correction', async () => {
    await page.getByLabel('New price').clear();
    await page.getByLabel('New price').pressSequentially('12,50');
    await press('Save price');
    await shows('price', ['$12.50', '$12.50', '$12.50']);
    await submitPrice('12abc');
    await expectText(panel('Change the price').getByRole('alert'), '12.50 or 12,50');
    expect(await page.getByLabel('New price').inputValue()).toBe('12abc');
    expect((await timeline())[0].text).toContain('$12.50');
  });

  it('acts once on a double click, however soon the first click is answered', async () => {
    const sent = [];
    const record = (request) => request.method() === 'POST' && sent.push(new URL(request.url()).pathname);
    page.on('request', record);
    await page.getByLabel('New price').fill('13.00');
    await button('Save price').dblclick();
    await settled();
    await button('Save price').dispatchEvent('click', { detail: 2 });
    await press('Send a stampede');
    page.off('request', record);
    expect(sent).toEqual(['/dashboard/price', '/dashboard/stampede']);
  });

  it('counts the database reads of a stampede alone, while the price is read and changed', async () => {
    for (let round = 1; round <= 3; round++) {
      const [first, second] = await Promise.all([
        server.call('POST', '/dashboard/stampede'),
        server.call('POST', '/dashboard/stampede'),
        server.call('POST', '/dashboard/price', { replica: 'B', price: `${round}` }),
      ]);
      // A busy machine can make Redis miss its timeout, and the verdict then says so.
      for (const { body } of [first, second]) {
        expect(`${body.text} ${body.verdict.text}`).toMatch(
          /300 requests in .*(, 1 database read|no answer from Redis in time)/,
        );
      }
    }
  });

  it('logs nothing for an action that changes nothing', async () => {
    await savePrice('20.00');
    const before = (await timeline()).map(({ id }) => id);
    await submitPrice('20');
    await expectText(panel('Change the price'), 'already $20.00');
    await press('Connect', card('B'));
    await press('Start Redis');
    await press('Full speed');
    expect((await timeline()).map(({ id }) => id)).toEqual(before);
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
    await cutOff('C');
    await savePrice('22.00');
    await expectText(entry().locator('.bar').last(), /^C\s+[\d.]+ m?s$/);
  });

  it('says that an invalidation waits, and times no price that was never served', async () => {
    await cutOff('C');
    await submitPrice('22.10', 'C');
    await submitPrice('22.20', 'C');
    for (const place of [panel('Change the price'), entry(), card('C')])
      await expectText(place, /invalidation.* waiting/);
    await expectBars(entry(), ['waiting', 'waiting', 'caught-up']);
    await press('Connect', card('C'));
    await expectBars(entry(1), ['caught-up', 'caught-up', 'caught-up']);
    await expectText(entry(1), 'has since been delivered');
    for (const bar of [0, 1]) await expectText(entry(2).locator('.bar').nth(bar), /^[AB]\s+skipped it$/);
  });

  it('carries on while Redis is stopped, and recovers', async () => {
    await press('Stop Redis');
    await expectText(panel('Break Redis'), 'Promise kept: A, B and C answered');
    await shows('connection', ['No Redis', 'No Redis', 'No Redis']);
    await savePrice('23.00');
    await press('Start Redis');
    await expectAllConnected();
    await savePrice('24.00');
  });

  it('slows Redis, and keeps it slow when a link changes', async () => {
    await press('Slow Redis');
    await press('Cut doorbell', card('A'));
    await press('Connect', card('A'));
    await eventually(async () => (await button('Slow Redis').getAttribute('aria-pressed')) === 'true');
    expect((await server.call('GET', '/dashboard')).body.faults.shared.speed).toBe('slow');
    await submitPrice('25');
    await shows('price', ['$25.00', '$25.00', '$25.00']);
    await shows('tier', ['memory', 'memory', 'memory']);
    await press('Full speed');
    await expectText(entry(), 'full speed');
  });

  it('says that a suspended replica does not answer, and goes on with the others', async () => {
    const pid = await pidOf('B');
    process.kill(pid, 'SIGSTOP');
    try {
      await shows('connection', ['Redis up', 'Does not answer', 'Redis up']);
      await shows('doorbell', ['live', '–', 'live']);
      await submitPrice('26.50', 'B');
      await expectText(panel('Change the price').getByRole('alert'), 'B did not answer. Nothing was saved.');
      await submitPrice('26.00');
      await shows('price', ['$26.00', '–', '$26.00']);
      await expectBars(entry(), ['caught-up', 'silent', 'caught-up']);
    } finally {
      process.kill(pid, 'SIGCONT');
    }
    await shows('price', ['$26.00', '$26.00', '$26.00']);
  });

  it('says that a killed replica does not answer, and starts its figures afresh on a restart', async () => {
    await press('Kill', card('C'));
    await shows('connection', ['Redis up', 'Redis up', 'Does not answer']);
    await shows('price', [expect.stringContaining('$'), expect.stringContaining('$'), '–']);
    await press('Kill', card('C'));
    await expectText(card('C'), 'already');
    await press('Send a stampede');
    await expectText(entry(), /200 requests in .*, 1 database read.*C did not answer/s);
    await press('Restart', card('C'));
    const ratio = card('C').locator('[data-field="ratio"]');
    const first = await eventually(async () => /.*%/.exec(await ratio.innerText())?.[0] ?? false);
    expect(first).toMatch(/^(100\.0|\d\d?\.\d)%$/);
  });

  it('says when a waiting invalidation is lost with its process', async () => {
    await cutOff('C');
    await submitPrice('27.00', 'C');
    await press('Restart', card('C'));
    await expectText(panel('Change the price'), 'C died before Redis confirmed');
    for (const name of 'AB') expect(await card(name).locator('.price').innerText()).not.toBe('$27.00');
    await submitPrice('27.00');
    await shows('price', ['$27.00', '$27.00', '$27.00']);
  });

  it('keeps the message of a failed save until the next action', async () => {
    const problem = panel('Change the price').getByRole('alert');
    await page.context().setOffline(true);
    await submitPrice('28.00');
    await shows('connection', Array(3).fill('Does not answer'));
    await page.context().setOffline(false);
    await expectAllConnected();
    await page.locator('#offline').waitFor({ state: 'hidden' });
    expect(await problem.innerText()).toContain('did not answer');
    await press('Send a stampede');
    expect(await problem.innerText()).toBe('');
  });

  it('keeps the focus on a control while it works, and ignores it meanwhile', async () => {
    const reply = gate();
    let requests = 0;
    await page.route('**/dashboard/stampede', async (route) => {
      requests++;
      await reply;
      await route.continue();
    });
    const hasFocus = () => button('Send a stampede').evaluate((node) => node.matches(':focus:enabled'));
    await button('Send a stampede').press('Enter');
    await reply.reached;
    await page.keyboard.press('Enter');
    expect(await hasFocus()).toBe(true);
    reply.open();
    await settled();
    await page.unrouteAll();
    expect([requests, await hasFocus()]).toEqual([1, true]);
  });

  it.each([
    ['Save price', () => panel('Change the price'), '.bar >> nth=2'],
    ['Send a stampede', () => panel('Stampede'), 'text=300 requests'],
    ['Start Redis', () => panel('Break Redis'), 'text=already'],
    ['Change the price by $1', () => panel('A page follows its price'), '.bar >> nth=2'],
    ['Change and commit', () => panel('A transaction commits'), '.bar >> nth=2'],
    ['Change and roll back', () => panel('A transaction rolls back'), 'text=0 of 30'],
    ['Cut off', () => card('B'), 'text=was cut off'],
  ])('on a phone, leaves "%s" in place and shows its result beside it', async (name, within, result) => {
    await page.setViewportSize({ width: 360, height: 740 });
    await page.getByLabel('New price').fill('29.00');
    await button(name, within()).evaluate((node) => node.scrollIntoView({ block: 'center' }));
    const before = await button(name, within()).boundingBox();
    await press(name, within());
    for (const shown of [within().locator(result), page.locator('#summary')]) {
      const { y, height } = await shown.boundingBox();
      expect([y >= 0, y + height <= 740]).toEqual([true, true]);
    }
    expect((await button(name, within()).boundingBox()).y).toBeCloseTo(before.y, -1);
  });

  it('shows a product name as text, and fits a phone', async () => {
    const name = `<img src=x onerror=alert(1)>${'W'.repeat(80)}`;
    const { body } = await server.call('GET', '/dashboard');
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
    const response = await fetch(`${server.url}/faults/redis`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', origin: 'https://shop.example' },
      body: JSON.stringify({ redis: 'stopped' }),
    });
    expect(response.status).toBe(403);
    expect((await server.call('GET', '/dashboard')).body.faults.shared.redis).toBe('running');
  });
});

describe('the page of a single sample', () => {
  beforeAll(() => open('sample'), COMPILE_AND_START);
  afterAll(closeAll);

  it('edits the price, and has no fault controls', async () => {
    await shows('connection', ['Memory only']);
    await savePrice('12.50', 1);
    expect(await page.getByRole('button').allTextContents()).toEqual([
      'Save price',
      'Send a stampede',
      'Change the price by $1',
      'Change and commit',
      'Change and roll back',
    ]);
  });
});
