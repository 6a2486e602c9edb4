/** An entry has a tag for each thing that it shows, where a writer could not work out the entry's key. */
export const tag = {
  user: (id: number): string => `user:${id}`,
  projectsOf: (orgId: number): string => `org:${orgId}:projects`,
  // `@CacheEvict` also invalidates after a 404. Without the organisation, one tenant could empty another's pages.
  project: (orgId: number, id: number): string => `org:${orgId}:project:${id}`,
  tasksOf: (orgId: number, projectId: number): string => `org:${orgId}:project:${projectId}:tasks`,
};

export function userTags(ids: (number | null)[]): string[] {
  return [...new Set(ids)].filter((id) => id !== null).map(tag.user);
}
