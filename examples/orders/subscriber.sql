-- A reporting index that only the subscriber pays for.
CREATE INDEX orders_by_item ON orders (item);
