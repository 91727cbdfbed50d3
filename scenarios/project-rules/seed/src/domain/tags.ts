/** A tag in the form that is stored. */
export function tidyTag(tag: string): string {
  return tag.trim().replace(/^#/, "").trim().toLowerCase();
}

/** Tags in the form that is stored, each only once. */
export function tidyTags(tags: readonly string[]): string[] {
  return [...new Set(tags.map(tidyTag))];
}
