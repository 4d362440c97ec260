CREATE TABLE emp (id INTEGER, name VARCHAR, dept INTEGER, pay DECIMAL(8, 2), hired DATE, boss INTEGER);
INSERT INTO emp VALUES
  (1, 'Ann', 10, 5200.00, '2015-03-01', NULL),
  (2, 'Bob', 10, 3100.50, '2018-07-15', 1),
  (3, 'Çem', 20, 3100.50, '2018-07-16', 1),
  (4, 'Dee', 20, NULL, '2021-01-31', 3),
  (5, 'Eve', NULL, 2750.25, NULL, 3),
  (6, 'Fay', 20, 4000.00, '2020-02-29', 1);

CREATE TABLE dept (dept INTEGER, title VARCHAR, floor INTEGER);
INSERT INTO dept VALUES (10, 'Sales', 1), (20, 'Tools', 2), (30, 'Legal', 2), (NULL, 'Void', NULL);

CREATE TABLE pair (a INTEGER, b INTEGER);
INSERT INTO pair VALUES (1, 1), (1, 2), (1, 2), (2, NULL), (NULL, 3), (NULL, NULL);

CREATE TABLE bare (a INTEGER, b VARCHAR);
