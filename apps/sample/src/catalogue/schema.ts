/** Safe to run at every start, and from several processes at once. */
export const SCHEMA = `
  BEGIN IMMEDIATE;
  CREATE TABLE IF NOT EXISTS products (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    category TEXT NOT NULL,
    price_cents INTEGER NOT NULL,
    revision INTEGER NOT NULL DEFAULT 1,
    updated_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ'))
  );
  CREATE TABLE IF NOT EXISTS stock (
    product_id INTEGER NOT NULL REFERENCES products,
    warehouse TEXT NOT NULL,
    quantity INTEGER NOT NULL,
    PRIMARY KEY (product_id, warehouse)
  );
  INSERT OR IGNORE INTO products (id, name, category, price_cents) VALUES
    (1, 'Gooseneck kettle', 'brewing', 4900),
    (2, 'Ceramic dripper', 'brewing', 2400),
    (3, 'Hand grinder', 'brewing', 7900),
    (4, 'Ethiopia Guji, 250 g', 'coffee', 1450),
    (5, 'Colombia Huila, 250 g', 'coffee', 1250),
    (6, 'Stoneware mug', 'tableware', 1800);
  INSERT OR IGNORE INTO stock SELECT id, 'north', 10 * id FROM products;
  INSERT OR IGNORE INTO stock SELECT id, 'south', 3 * id FROM products;
  COMMIT;
`;
