//! The queries of TPC-H, on one row in each table.

use spelter_sql::{Parameters, Session};

const TABLES: &str = "
CREATE TABLE region AS SELECT 2 r_regionkey, 'ASIA' r_name;
CREATE TABLE nation AS SELECT 7 n_nationkey, 'JAPAN' n_name, 2 n_regionkey;
CREATE TABLE supplier AS SELECT 3 s_suppkey, 'S' s_name, 'here' s_address, 7 s_nationkey,
  '13-1' s_phone, 9.50 s_acctbal, 'fine' s_comment;
CREATE TABLE customer AS SELECT 4 c_custkey, 'C' c_name, 'there' c_address, 7 c_nationkey,
  '13-2' c_phone, 5.25 c_acctbal, 'BUILDING' c_mktsegment, 'kind' c_comment;
CREATE TABLE part AS SELECT 5 p_partkey, 'dark green' p_name, 'M' p_mfgr, 'Brand#12' p_brand,
  'PROMO TIN' p_type, 3 p_size, 'SM BOX' p_container;
CREATE TABLE partsupp AS SELECT 5 ps_partkey, 3 ps_suppkey, 80 ps_availqty, 2.00 ps_supplycost;
CREATE TABLE orders AS SELECT 6 o_orderkey, 4 o_custkey, 'F' o_orderstatus, 90.00 o_totalprice,
  date '1994-02-01' o_orderdate, '2-HIGH' o_orderpriority, 0 o_shippriority, 'soon' o_comment;
CREATE TABLE lineitem AS SELECT 6 l_orderkey, 5 l_partkey, 3 l_suppkey, 10.00 l_quantity,
  100.00 l_extendedprice, 0.06 l_discount, 0.10 l_tax, 'R' l_returnflag, 'F' l_linestatus,
  date '1994-03-01' l_shipdate, date '1994-03-05' l_commitdate, date '1994-03-09' l_receiptdate,
  'DELIVER IN PERSON' l_shipinstruct, 'AIR' l_shipmode";

#[test]
fn every_query_runs() {
    let mut session = crate::session();
    session.run(TABLES, &Parameters::default()).unwrap();
    let queries = Session::statements(include_str!("../../../benches/peers/tpch.sql")).unwrap();
    assert_eq!(queries.len(), 22);
    for (query, number) in queries.into_iter().zip(1..) {
        let expected = match number {
            1 => "R F 10.00 100.00 94.0000 103.400000 10.0 100.0 0.06 1",
            5 => "JAPAN 94.0000",
            6 => "6.0000",
            9 => "JAPAN 1994 74.0000",
            13 => "1 1",
            14 | 17 => "NULL",
            16 => "Brand#12 PROMO TIN 3 1",
            19 => "94.0000",
            _ => "",
        };
        let answer = crate::answer(&mut session, query, &Parameters::default());
        assert_eq!(answer.unwrap_or_else(|error| panic!("{error}")), expected, "Q{number}");
    }
}
