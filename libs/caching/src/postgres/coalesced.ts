/** Work of which one run is under way at a time. Each caller gets a run that starts after its call. */
export class Coalesced<T> {
  private running: Promise<T> | undefined;
  private next: Promise<T> | undefined;

  constructor(private readonly work: () => Promise<T>) {}

  run(): Promise<T> {
    if (this.next) return this.next;
    const start = (): Promise<T> => {
      this.next = undefined;
      return (this.running = this.work().finally(() => (this.running = undefined)));
    };
    return this.running ? (this.next = this.running.then(start, start)) : start();
  }
}
