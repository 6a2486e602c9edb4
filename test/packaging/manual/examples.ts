import { readFileSync } from 'node:fs';

const page = readFileSync('test/packaging/manual/0.2.0.md', 'utf8');

/** By `<page>-<position on the page>`. */
export const EXAMPLES = new Map(
  [...page.matchAll(/^## (\S+)\n\n```(\w+)\n([^]*?)^```$/gm)].map(([, id, language, code]) => [
    id!,
    { language: language!, code: code! },
  ]),
);

export const NOT_RUN: Record<string, string> = {
  'readme-2': 'Install lines with a placeholder for the path. The other packaging tests install the same packages.',
  'quickstart-1': 'The same.',
  'readme-3': "This repository's own scripts, one of which runs this test.",
  'guarantees-2': "This repository's soak, of ten million operations.",
  'performance-1': "This repository's benchmark, which needs a trace that is not here.",
  'hosted-3': 'It needs an AWS account, and calls only the AWS SDK. hosted-2 runs the option that takes its function.',
};
