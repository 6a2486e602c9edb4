// Puts the sample, unchanged, into the demo's build.
import '../../sample/src/main.js';
