-- Run on both nodes. Every table here is published.
CREATE TABLE stock (item int PRIMARY KEY, on_hand bigint NOT NULL);
CREATE TABLE orders (id bigserial PRIMARY KEY, item int NOT NULL, quantity int NOT NULL);
