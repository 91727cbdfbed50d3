export async function retry(work, options) {
  return work(1);
}
