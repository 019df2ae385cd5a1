-- Run on the publisher. The rows are copied to the subscriber.
INSERT INTO stock SELECT generate_series(1, 5000), 1000000;
