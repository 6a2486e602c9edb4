import { DataSource } from 'typeorm';
import { entities } from './entities.js';

const ROWS = `
  INSERT INTO orgs (name) VALUES ('Acme'), ('Globex');
  INSERT INTO users (name) VALUES ('Ann'), ('Bob'), ('Cy');
  INSERT INTO members ("orgId", "userId", role) VALUES (1, 1, 'admin'), (1, 2, 'editor'), (2, 3, 'admin');
  INSERT INTO projects ("orgId", name) VALUES (1, 'Website'), (1, 'Billing'), (2, 'Launch');
  INSERT INTO tasks ("orgId", "projectId", "assigneeId", title, status) VALUES
    (1, 1, 2, 'Draw the home page', 'doing'),
    (1, 1, NULL, 'Pick a font', 'todo'),
    (1, 2, 1, 'Send the invoices', 'todo'),
    (2, 3, 3, 'Book the hall', 'todo');
  INSERT INTO comments ("taskId", "authorId", text) VALUES (1, 1, 'Keep it plain.');`;

/** Makes the tables, and two small organisations. */
export async function seed(url: string): Promise<void> {
  const database = await new DataSource({ type: 'postgres', url, entities, synchronize: true }).initialize();
  await database.query(ROWS).finally(() => database.destroy());
}
