// Installs the dependencies unless they are all there, so that `npm test` and `npm start` work in a fresh clone.
import { execSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));
const { dependencies, devDependencies } = readJson('package.json');
const { packages: locked } = readJson('package-lock.json');

function isInstalled(name) {
  const folder = `node_modules/${name}`;
  return existsSync(`${folder}/package.json`) && readJson(`${folder}/package.json`).version === locked[folder]?.version;
}

if (!Object.keys({ ...dependencies, ...devDependencies }).every(isInstalled)) {
  console.log('Installing dependencies...');
  // No dependency needs its install script: they compile optional native add-ons, which takes minutes.
  execSync('npm install --include=dev --ignore-scripts --no-save --no-audit --no-fund', { stdio: 'inherit' });
}
