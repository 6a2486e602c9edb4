import { CacheValueError } from '../errors.js';
import { type CacheClass, ClassRegistry } from './classes.js';
import { Decoder, malformed } from './decoder.js';
import { Encoder } from './encoder.js';
import { MARKER, MAX_VALUE_BYTES } from './format.js';
import { freezeJson } from './freezing.js';
import { Refusal, tooLarge } from './refusal.js';

export { Copier } from './freezing.js';

/** Turns values into text and back. Every failure is a `CacheValueError`. */
export class ValueCodec {
  private readonly classes: ClassRegistry;
  private readonly privateDecoder: Decoder;
  private readonly sharedDecoder: Decoder;

  constructor(classes: readonly CacheClass[] = []) {
    this.classes = new ClassRegistry(classes);
    this.privateDecoder = new Decoder(this.classes, false);
    this.sharedDecoder = new Decoder(this.classes, true);
  }

  /** Non-empty, well-formed Unicode with no character below U+0020. */
  encode(value: unknown): string {
    return write(value, new Encoder(this.classes, false));
  }

  /** As `encode`, but the same text for the same content, whatever the order of properties, entries and members. */
  encodeCanonical(value: unknown): string {
    return write(value, new Encoder(this.classes, true));
  }

  /** A value that belongs to the caller alone. */
  decode(text: string): unknown {
    return this.read(text, false);
  }

  /** A deeply frozen value for all callers, or a `Copier` when part of it cannot be frozen. */
  decodeShared(text: string): unknown {
    return this.read(text, true);
  }

  private read(text: string, shared: boolean): unknown {
    try {
      if (!text.startsWith(MARKER)) return shared ? freezeJson(JSON.parse(text)) : JSON.parse(text);
      const value = (shared ? this.sharedDecoder : this.privateDecoder).fromJson(JSON.parse(text.slice(1)));
      if (value === undefined) throw malformed();
      return value;
    } catch (error) {
      throw error instanceof CacheValueError ? error : malformed({ cause: error });
    }
  }
}

function write(value: unknown, encoder: Encoder): string {
  if (value === undefined) {
    throw new CacheValueError('Cannot cache undefined, which stands for a miss. Cache null, or remove the key.');
  }
  try {
    const json = JSON.stringify(encoder.toJson(value, 0));
    const text = encoder.tagged ? MARKER + json : json;
    // No UTF-16 unit takes more than three bytes, so most values need no counting.
    if (text.length > MAX_VALUE_BYTES / 3 && Buffer.byteLength(text) > MAX_VALUE_BYTES) throw tooLarge();
    return text;
  } catch (error) {
    throw Refusal.from(error).toValueError();
  }
}
