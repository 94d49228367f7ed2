-- SPDX-License-Identifier: MIT OR Apache-2.0
-- A small shop's day for sqlite3: load orders, index them, then report, search and update.

CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT NOT NULL, region INTEGER NOT NULL);
CREATE TABLE product (id INTEGER PRIMARY KEY, title TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE sale (
    id INTEGER PRIMARY KEY,
    customer INTEGER NOT NULL REFERENCES customer,
    product INTEGER NOT NULL REFERENCES product,
    quantity INTEGER NOT NULL,
    day TEXT NOT NULL
);

-- Multiplying by primes scatters the rows, and the same way in every run.
BEGIN;
INSERT INTO customer
SELECT value, printf('customer %05d', value * 7919 % 2000), value % 12 FROM generate_series(1, 2000);
INSERT INTO product
SELECT value, printf('part %x, size %d', value * 104729, value % 9), 99 + value * 613 % 9000
FROM generate_series(1, 500);
INSERT INTO sale
SELECT value, 1 + value * 7919 % 2000, 1 + value * 6007 % 499, 1 + value % 5,
    date('2024-01-01', printf('+%d days', value * 31 % 365))
FROM generate_series(1, 20000);
CREATE INDEX sale_by_customer ON sale (customer, day);
CREATE INDEX sale_by_product ON sale (product);
COMMIT;

-- Revenue by region and month.
SELECT region, substr(day, 1, 7) AS month, sum(quantity * cents)
FROM sale JOIN customer ON customer.id = sale.customer JOIN product ON product.id = sale.product
GROUP BY region, month;

-- Each region's best customers.
SELECT * FROM (
    SELECT name, rank() OVER (PARTITION BY region ORDER BY sum(quantity * cents) DESC) AS place
    FROM sale JOIN customer ON customer.id = sale.customer JOIN product ON product.id = sale.product
    GROUP BY customer.id
) WHERE place <= 3;

-- A search that no index helps.
SELECT count(DISTINCT customer) FROM sale JOIN product ON product.id = sale.product
WHERE title LIKE '%a%size 3' AND day BETWEEN '2024-03-01' AND '2024-09-30';

BEGIN;
UPDATE sale SET quantity = quantity + 1 WHERE product IN (SELECT id FROM product WHERE cents < 2000);
DELETE FROM sale WHERE day < '2024-02-01';
COMMIT;
