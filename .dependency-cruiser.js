const source = '^libs/caching/src/';
const edges = ['http', 'decorators', 'keyv', 'terminus', 'opentelemetry', 'testing'];
const withoutNest = ['standalone', 'cli'];
const folders = (names) => `${source}(${names.join('|')})/`;
const packages = (names) => `(^|/)node_modules/(${names.join('|')})/`;

/** From the top. A layer imports from itself and from the layers below it. */
const layers = [
  [...edges, ...withoutNest],
  ['module', 'postgres'],
  ['core'],
  ['caches', 'databases'],
  ['audit'],
  ['coherence'],
  ['store'],
  ['events'],
  ['invalidation'],
  ['redis'],
  ['local'],
  ['values', 'options', 'time', 'reporting'],
];

/** Each subpath export, and the optional peers that it alone may load. */
const optionalPeers = {
  postgres: ['pg', 'libpg-query'],
  keyv: ['keyv'],
  terminus: ['@nestjs/terminus'],
  opentelemetry: ['@opentelemetry'],
};
const subpaths = [...Object.keys(optionalPeers), 'testing', ...withoutNest];

export default {
  forbidden: [
    { name: 'no-cycles', from: {}, to: { circular: true } },
    { name: 'resolvable', from: {}, to: { couldNotResolve: true } },
    ...layers.slice(1).map((layer, above) => ({
      name: `${layer.join('-')}-imports-downwards`,
      from: { path: folders(layer) },
      to: { path: folders(layers.slice(0, above + 1).flat()) },
    })),
    { name: 'every-folder-has-a-layer', from: {}, to: { path: `${source}[^/]+/`, pathNot: folders(layers.flat()) } },
    {
      name: 'coherence-never-sees-redis',
      from: { path: folders(['caches', 'audit', 'coherence']) },
      to: { path: folders(['redis', 'invalidation', 'store/redis', 'store/migration']) },
    },
    {
      name: 'databases-import-no-package',
      from: { path: folders(['databases']) },
      to: { path: 'node_modules' },
    },
    { name: 'errors-import-nothing', from: { path: `${source}errors\\.ts$` }, to: {} },
    { name: 'index-is-for-users', from: { path: source }, to: { path: `${source}index\\.ts$` } },
    {
      name: 'nest-only-in-module-and-edges',
      from: { path: source, pathNot: folders(['module', ...edges]) },
      to: { path: packages(['@nestjs']) },
    },
    {
      name: 'workers-and-the-command-load-no-nest',
      from: { path: folders(withoutNest) },
      to: { path: packages(['@nestjs']), reachable: true },
    },
    ...Object.entries(optionalPeers).map(([subpath, peers]) => ({
      name: `${subpath}-peer-stays-optional`,
      from: { path: source, pathNot: folders([subpath]) },
      to: { path: packages(peers) },
    })),
    ...subpaths.map((subpath) => ({
      name: `${subpath}-is-a-subpath`,
      from: { path: source, pathNot: folders(subpath === 'postgres' ? [subpath, 'cli'] : [subpath]) },
      to: { path: folders([subpath]) },
    })),
  ].map((rule) => ({ severity: 'error', ...rule })),
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: 'tsconfig.json' },
    enhancedResolveOptions: {
      exportsFields: ['exports'],
      conditionNames: ['import', 'require', 'node', 'default', 'types'],
    },
  },
};
