import { afterAll, beforeAll, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { closeAll } from '../rig/cleanup.js';
import { eventually } from '../rig/eventually.js';
import {
  card,
  COMPILE_AND_START,
  cutOff,
  entry,
  expectAllConnected,
  expectBars,
  expectNoText,
  expectText,
  open,
  page,
  panel,
  press,
  restartDemo,
  savePrice,
  server,
  shows,
  submitPrice,
  tones,
} from './browser.js';

const PATIENCE = 30_000;
const ALL_CAUGHT_UP = ['caught-up', 'caught-up', 'caught-up'];
// A busy machine can make Redis miss its timeout in a stampede, and the page then says so.
const conclusionOf = (title) => (title === 'Stampede' ? /Promise kept|no answer from Redis in time/ : 'Promise kept');
jest.setTimeout(90_000);

async function totals() {
  const { replicas } = (await server.call('GET', '/dashboard')).body;
  return Promise.all(replicas.map(async ({ url }) => (await (await fetch(`${url}/catalogue`)).json()).totalCents));
}

async function mend() {
  await server.call('POST', '/faults/speed', { speed: 'full' });
  for (const replica of 'ABC') {
    await server.call('POST', '/faults/link', { replica, link: 'connected' });
    const { status } = (await server.call('GET', `/dashboard/replicas/${replica}`)).body;
    if (!status) await server.call('POST', '/faults/process', { replica, process: 'restart' });
  }
  await expectAllConnected();
}

beforeAll(() => open('demo'), COMPILE_AND_START);
afterAll(closeAll);

describe('the showings of the demo', () => {
  beforeEach(mend);

  it('has the three prices on a laptop’s first screen, and keeps them there', async () => {
    const pricesInView = () =>
      page.getByText('$49.00', { exact: true }).evaluateAll((nodes) =>
        nodes
          .filter((node) => {
            const { top, bottom, height } = node.getBoundingClientRect();
            return height > 0 && top >= 0 && bottom <= innerHeight;
          })
          .map((node) => node.closest('#summary div')?.querySelector('h2').innerText),
      );
    const owners = expect.arrayContaining(['Database', 'Replica A', 'Replica B', 'Replica C']);
    await eventually(async () => expect(await pricesInView()).toEqual(owners));
    await page.locator('#legend').scrollIntoViewIfNeeded();
    expect(await pricesInView()).toEqual(owners);
  });

  it('gives each panel, in page order, a promise, a price of its own and a conclusion', async () => {
    for (const [title, control, result] of [
      ['Change the price', 'Save price', 'set to $39.00'],
      ['Stampede', 'Send a stampede', '300 requests'],
      ['A page follows its price', 'Change the price by $1', /\$39.00 to \$40.00.*from \$187.00 to \$188.00/s],
      ['A transaction commits', 'Change and commit', /\$40.00 to \$41.00.* 0 of 15 reads/s],
      ['A transaction rolls back', 'Change and roll back', /read \$0.01 inside .* got \$41.00\..* 0 of 30 reads/s],
    ]) {
      await expectText(panel(title), 'Promise:');
      await press(control);
      await expectText(panel(title), result);
      await expectText(panel(title), conclusionOf(title));
    }
    await shows('price', ['$41.00', '$41.00', '$41.00']);
    expect(await totals()).toEqual([18_900, 18_900, 18_900]);
  });

  it('explains only words that are on the page', async () => {
    const elsewhere = (await page.locator('#summary, #showings, #replicas').allTextContents()).join();
    const terms = (await page.locator('#legend dt').allTextContents()).flatMap((term) => term.split(', '));
    expect(terms).toContain('Doorbell');
    expect(terms.filter((term) => !elsewhere.includes(term))).toEqual([]);
  });

  it('says that the survivors of a killed writer kept the promise, and does not time the dead', async () => {
    const showing = panel('A writer dies');
    await savePrice('40.00');
    await press('Commit, then kill');
    await expectText(showing, /Replica C committed .*\$41.00, and was killed/);
    await expectText(showing, 'Promise kept', PATIENCE);
    await expectBars(showing, ['caught-up', 'caught-up', 'silent']);
    await shows('price', ['$41.00', '$41.00', '–']);
    await press('Restart', card('C'));
    await expectBars(showing, ['caught-up', 'caught-up', 'returned']);
    expect(await showing.locator('.bar').last().innerText()).not.toMatch(/\d/);
    expect(await tones(showing.locator('.bar'))).toEqual(['good', 'good', '']);
    expect(await showing.locator('.promise').innerText()).toMatch(/within 10\ss/);
    expect(await tones(page.locator('#colours li'))).toEqual(['good', 'bad', 'warn', 'pending']);
  });

  it.each([
    ['Change the price by $1', 200],
    ['Change and commit', 300],
    ['Commit, then kill', 400],
  ])('has "%s" add to the price in the database, not to a cached one', async (control, dollars) => {
    await savePrice('50.00');
    await cutOff('B');
    await submitPrice(`${dollars}`, 'B');
    await press(control);
    await expectText(entry(), `$${dollars + 1}.00`);
    await expectText(page.locator('#database'), `$${dollars + 1}.00`);
  });

  it('reaches every conclusion on a slow Redis, and calls no live replica silent', async () => {
    await savePrice('60.00');
    await press('Slow Redis');
    await page.evaluate(() => {
      window.silent = false;
      const look = () => (window.silent ||= document.querySelector('#showings .bar[data-state="silent"]') !== null);
      for (const name of ['derived', 'commit']) {
        const form = document.querySelector(`[action="dashboard/${name}"]`);
        if (form) new MutationObserver(look).observe(form, { subtree: true, attributes: true });
      }
    });
    await press('Change the price by $1');
    await expectText(panel('A page follows its price'), 'from $208.00 to $209.00', PATIENCE);
    await expectBars(panel('A page follows its price'), ALL_CAUGHT_UP);
    for (const [title, control] of [
      ['A page follows its price'],
      ['Break Redis'],
      ['Stampede', 'Send a stampede'],
      ['A transaction commits', 'Change and commit'],
      ['A transaction rolls back', 'Change and roll back'],
    ]) {
      if (control) await press(control);
      await expectText(panel(title), conclusionOf(title), PATIENCE);
    }
    expect(await page.evaluate('window.silent')).toBe(false);
  });

  it('says why all stay behind after a cut-off writer dies, for how long, and what cures it', async () => {
    const advice = /C died before Redis confirmed.*expires, in 1[01] minutes.*Save any price/s;
    await savePrice('70.00');
    await cutOff('C');
    await press('Commit, then kill');
    await press('Connect', card('C'));
    await press('Restart', card('C'));
    await expectAllConnected();
    await shows('price', ['$70.00', '$70.00', '$70.00']);
    for (const place of [panel('A writer dies'), card('A'), card('B'), card('C')]) await expectText(place, advice);
    await expectBars(panel('A writer dies'), ['waiting', 'waiting', 'waiting']);
    expect(await tones(panel('A writer dies').locator('.bar'))).toEqual(['warn', 'warn', 'warn']);

    // More than the timeline keeps.
    for (let round = 0; round < 7; round++) {
      for (const link of ['no-doorbell', 'connected']) {
        await server.call('POST', '/faults/link', { replica: 'A', link });
      }
    }
    await press('Send a stampede');
    await expectText(entry(), 'Stampede');
    expect(await card('B').innerText()).toMatch(advice);

    await submitPrice('71.00');
    await shows('price', ['$71.00', '$71.00', '$71.00']);
    await expectNoText(page.locator('main'), 'Save any price');
  });

  it('drops a message when the state that it describes has ended', async () => {
    await press('Restart', card('C'));
    await expectText(card('C'), 'restarted');
    await press('Start Redis');
    await expectText(panel('Break Redis'), 'already running');
    await press('Commit, then kill');
    await expectNoText(card('C'), 'restarted');
    // As from another tab.
    await server.call('POST', '/faults/speed', { speed: 'slow' });
    await expectNoText(panel('Break Redis'), 'already running');
  });

  it('does not kill the last replica', async () => {
    for (const name of 'BC') await press('Kill', card(name));
    await press('Commit, then kill');
    await expectText(panel('A writer dies').getByRole('alert'), 'survivor');
    await shows('connection', ['Redis up', 'Does not answer', 'Does not answer']);
  });
});

describe('a demo that is restarted under its page, with copies that outlive the promise', () => {
  beforeAll(async () => {
    await submitPrice('80.00');
    await press('Cut doorbell', card('A'));
    await submitPrice('nonsense');
    await restartDemo({ CACHING__DEFAULT_POLICY__LOCAL_TTL_DISCONNECTED: '5m' });
    await expectAllConnected();
  }, COMPILE_AND_START);

  it('has no message of the earlier run', async () => {
    await shows('price', ['$49.00', '$49.00', '$49.00']);
    await expectNoText(page.locator('main'), /\$80.00|but the doorbell|Nothing was saved|was killed/);
  });

  it('says that the promise was broken, and by whom', async () => {
    const showing = panel('Change the price');
    await cutOff('C');
    await shows('tier', ['memory', 'memory', 'memory']);
    await submitPrice('90.00');
    await expectText(showing, /Promise broken: C /, PATIENCE);
    await press('Connect', card('C'));
    await expectBars(showing, ALL_CAUGHT_UP);
    expect(await showing.innerText()).toMatch(/Promise broken: C /);
    expect(await tones(showing.locator('.bar'))).toEqual(['good', 'good', 'bad']);
  });
});
