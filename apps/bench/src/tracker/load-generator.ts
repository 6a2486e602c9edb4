import { connect, type Socket } from 'node:net';
import { isWrite, type Read, type Request, type Write } from './requests.js';

export interface Answer {
  readonly read: Read;
  /** `undefined` for a 404. */
  readonly body: string | undefined;
  /** The writes that had been answered when the request was sent. */
  readonly writesDone: number;
  /** The writes that had been sent when the answer came. */
  readonly writesBegun: number;
}

interface Response {
  readonly status: number;
  readonly body: string;
}

/** Just enough HTTP for the tracker's answers, since Node's client costs about as much as the server's hit. */
class Connection {
  private readonly socket: Socket;
  private received: string = '';
  private waiting: { resolve(response: Response): void; reject(error: Error): void } | undefined;

  constructor(port: number) {
    this.socket = connect({ host: '127.0.0.1', port, noDelay: true })
      .setEncoding('latin1')
      .on('data', (text: string) => this.receive(text))
      .on('error', (error) => this.waiting?.reject(error))
      .on('close', () => this.waiting?.reject(new Error('The tracker has closed the connection.')));
  }

  send(request: Request): Promise<Response> {
    const [method, body] = isWrite(request) ? [request.method, JSON.stringify(request.body)] : ['GET', ''];
    const content = body && `content-type: application/json\r\ncontent-length: ${body.length}\r\n`;
    this.socket.write(
      `${method} /orgs/${request.orgId}/${request.path} HTTP/1.1\r\n` +
        `host: 127.0.0.1\r\nx-user: ${request.userId}\r\n${content}\r\n${body}`,
    );
    return new Promise((resolve, reject) => (this.waiting = { resolve, reject }));
  }

  close(): void {
    this.socket.destroy();
  }

  private receive(text: string): void {
    const received = (this.received += text);
    const headEnd = received.indexOf('\r\n\r\n');
    if (headEnd < 0) return;
    const body = received.slice(headEnd + 4);
    if (body.length < Number(/content-length: (\d+)/i.exec(received.slice(0, headEnd))?.[1] ?? 0)) return;
    this.received = '';
    this.waiting?.resolve({ status: Number(received.slice(9, 12)), body });
  }
}

/** Sends requests in their order over several connections. Writes go one at a time, so the database's states are known. */
export class LoadGenerator {
  private writesBegun: number = 0;
  private writesDone: number = 0;
  private lastWrite: Promise<void> = Promise.resolve();

  constructor(
    private readonly port: number,
    private readonly connections: number,
  ) {}

  async run(requests: readonly Request[]): Promise<Answer[]> {
    const queue = requests.values();
    const answers: Answer[] = [];
    const drain = async (connection: Connection): Promise<void> => {
      for (const request of queue) {
        if (isWrite(request)) await (this.lastWrite = this.lastWrite.then(() => this.write(connection, request)));
        else answers.push(await this.read(connection, request));
      }
    };
    const connections = Array.from({ length: this.connections }, () => new Connection(this.port));
    await Promise.all(connections.map(drain)).finally(() => connections.forEach((each) => each.close()));
    return answers;
  }

  private async read(connection: Connection, read: Read): Promise<Answer> {
    const { writesDone } = this;
    const { status, body } = await connection.send(read);
    // A read can overtake the write that makes its task.
    if (status !== 200 && status !== 404) throw new Error(`GET ${read.path} gave ${status}: ${body}`);
    return { read, body: status === 200 ? body : undefined, writesDone, writesBegun: this.writesBegun };
  }

  private async write(connection: Connection, write: Write): Promise<void> {
    this.writesBegun++;
    const { status, body } = await connection.send(write);
    if (status >= 300) throw new Error(`${write.method} ${write.path} gave ${status}: ${body}`);
    this.writesDone++;
  }
}
