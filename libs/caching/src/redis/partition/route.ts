import { markName } from '../../local/marks.js';
import { hideBraces } from '../key-layout.js';
import type { Stream } from './stream.js';

/** Where one cache's keys are in one partition, and who has to hear of its changes. It holds until the next handshake. */
export class Route {
  readonly all: string;
  readonly any: string;
  /** Starts the key of each entry. */
  readonly entries: string;
  private readonly marks: string;

  constructor(
    private readonly root: string,
    private readonly cache: string,
    readonly kind: string,
    home: string,
    /** One for each topic that the cache is in use under, this process's own first. */
    readonly streams: readonly Stream[],
  ) {
    this.all = root + markName.all(cache);
    this.any = root + markName.any(cache);
    this.marks = root + markName.key(cache, '');
    // A set has no header to convert, so it stays where format 1 has it.
    this.entries = kind === 'set' ? `${root}${home}:${cache}:s1:` : `${root}@${cache}:e:`;
  }

  entryOf(id: string): string {
    return this.entries + hideBraces(id);
  }

  markOfKey(id: string): string {
    return this.marks + hideBraces(id);
  }

  markOfTag(tag: string): string {
    return this.root + markName.tag(this.cache, hideBraces(tag));
  }
}
