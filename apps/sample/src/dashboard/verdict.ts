/** `excused`: the promise does not cover what happened. `pending`: it is too early to say. */
export type Standing = 'kept' | 'broken' | 'excused' | 'pending';

/** Whether a showing's promise held, by what was observed. */
export interface Verdict {
  standing: Standing;
  text: string;
  /** What the viewer can do for a replica that stays behind. */
  advice?: string;
}

export function kept(evidence: string): Verdict {
  return { standing: 'kept', text: `Promise kept: ${evidence}.` };
}

export function broken(evidence: string): Verdict {
  return { standing: 'broken', text: `Promise broken: ${evidence}.` };
}

export function excused(reason: string, advice?: string): Verdict {
  return { standing: 'excused', text: `Outside the promise: ${reason}.`, advice };
}

export function pending(awaited: string): Verdict {
  return { standing: 'pending', text: `Waiting for ${awaited}…` };
}
