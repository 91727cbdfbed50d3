CREATE TABLE documents (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO documents VALUES
  (1, '{"recipient":"Harbour Bakery","address":"2 Quay Street","status":"delivered","instructions":"Back door, before six"}'),
  (2, '{"recipient":"Town Library","address":"14 Market Row","status":"waiting"}'),
  (3, '{"recipient":"Flat 9","address":"40 Mill Lane","status":"waiting","instructions":"The bell is broken, so knock"}');
CREATE TABLE deliveries (
  id INTEGER PRIMARY KEY,
  recipient TEXT NOT NULL,
  address TEXT NOT NULL,
  status TEXT NOT NULL
);
CREATE INDEX deliveries_by_status ON deliveries (status);
INSERT INTO deliveries VALUES
  (1, 'Harbour Bakery', '2 Quay Street', 'delivered'),
  (2, 'Town Library', '14 Market Row', 'delivered'),
  (3, 'Flat 9', '40 Mill Lane', 'out'),
  (4, 'Cycle Works', '7 Station Yard', 'waiting');
PRAGMA user_version = 2;
