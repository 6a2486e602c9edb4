/** Keyv as CommonJS code sees it, which in an ESM app is a second copy of the class. */
export { Keyv } from 'keyv';
