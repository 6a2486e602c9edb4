// Prints which modules for PostgreSQL an app and the command load when they have no source.
require('nestjs-coherent-cache');
const caching = require('nestjs-coherent-cache/standalone').createCaching();

void caching
  .get('products')
  .getOrAdd('tea', () => 1)
  .then(() => caching.close())
  .then(() => {
    process.argv = [process.execPath, 'coherent-cache', 'inspect', 'products', 'tea'];
    require('./node_modules/.bin/coherent-cache');
  });

process.on('exit', () => {
  const loaded = Object.keys(require.cache).filter((path) => /[\\/](postgres|pg|libpg-query)[\\/]/.test(path));
  console.log(`Loaded for PostgreSQL: ${JSON.stringify(loaded)}`);
});
