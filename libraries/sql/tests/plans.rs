//! The shapes of optimized plans, on sources that have the statistics of TPC-H and no rows.

use std::sync::Arc;

use spelter::Settings;
use spelter_sql::{Parameters, Session};
use spelter_table::optimizer::{explain, optimize};
use spelter_table::plan::{Operation, Plan};
use spelter_table::source::{Limit, Scan, Source, Statistics};
use spelter_table::{DataType, Field, Result, Table, Value};

/// Each column has its number of values. `^` is a sorted integer, `#` another integer, `?` one that
/// may be null, `$` a decimal, `@` a date, and `'` a string.
const TABLES: [(&str, u64, &str); 10] = [
    ("region", 5, "r_regionkey^5 r_name'5"),
    ("nation", 25, "n_nationkey^25 n_name'25 n_regionkey#5"),
    (
        "supplier",
        10_000,
        "s_suppkey^10000 s_name'10000 s_address'9999 s_nationkey#25 s_phone'9999 s_acctbal$9999 s_comment'9999",
    ),
    (
        "customer",
        150_000,
        "c_custkey^150000 c_name'149999 c_address'149999 c_nationkey#25 c_phone'149999 c_acctbal$140000 c_mktsegment'5 c_comment'149999",
    ),
    (
        "part",
        200_000,
        "p_partkey^200000 p_name'199999 p_mfgr'5 p_brand'25 p_type'150 p_size#50 p_container'40",
    ),
    (
        "partsupp",
        800_000,
        "ps_partkey^200000 ps_suppkey#10000 ps_availqty#9999 ps_supplycost$99900",
    ),
    (
        "orders",
        1_500_000,
        "o_orderkey^1500000 o_custkey#100000 o_orderstatus'3 o_totalprice$1400000 o_orderdate@2406 o_orderpriority'5 o_shippriority#1 o_comment'1400000",
    ),
    (
        "lineitem",
        6_000_000,
        "l_orderkey^1500000 l_partkey#200000 l_suppkey#10000 l_quantity$5000 l_extendedprice$900000 l_discount$11 l_tax$9 l_returnflag'3 l_linestatus'2 l_shipdate@2526 l_commitdate@2466 l_receiptdate@2554 l_shipinstruct'4 l_shipmode'7",
    ),
    ("big", 1_000_000, "id^1000000 k?1000 v?100 s'1000"),
    ("small", 1000, "id^1000 k?100 v?100 s'100"),
];

#[derive(Debug)]
struct Described {
    name: &'static str,
    rows: u64,
    fields: Vec<Field>,
    statistics: Vec<Arc<Statistics>>,
}

impl Source for Described {
    fn name(&self) -> String {
        self.name.into()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    fn statistics(&self, field: usize) -> Arc<Statistics> {
        self.statistics[field].clone()
    }

    fn scan(&self, _: &[usize], _: &[Limit], _: &Settings) -> Result<Scan> {
        Ok(Scan::Stream(Vec::new()))
    }
}

fn described((name, rows, columns): (&'static str, u64, &str)) -> Table {
    let columns = columns.split(' ').map(|column| {
        let at = column.find(['^', '#', '?', '$', '@', '\'']).unwrap();
        let (kind, distinct) = (&column[at..=at], column[at + 1..].parse::<i128>().unwrap());
        let (ty, least) = match kind {
            "$" => (DataType::Decimal { precision: 15, scale: 2 }, Some(0)),
            "@" => (DataType::Date, Some(8035)),
            "'" => (DataType::String, None),
            _ => (DataType::I64, Some(1)),
        };
        let statistics = Statistics {
            may_be_null: kind == "?",
            is_unique: distinct == rows.into(),
            is_sorted: kind == "^",
            distinct: Some(distinct as f64),
            extremes: least.map(|it| (Value::Integer(it), Value::Integer(it + distinct - 1))),
            sample: Vec::new(),
        };
        (Field { name: column[..at].into(), ty }, Arc::new(statistics))
    });
    let (fields, statistics) = columns.unzip();
    Table::from_source(Arc::new(Described { name, rows, fields, statistics }))
}

fn planned(query: &str) -> Plan {
    let mut session = crate::session();
    TABLES.into_iter().for_each(|table| session.register(table.0, described(table)));
    optimize(session.run(query, &Parameters::default()).unwrap().unwrap().plan()).unwrap()
}

/// Without its projections. `'` follows what is filtered, `<` a join whose left side runs first,
/// and `x` one that has no keys.
fn shape_of(plan: &Plan) -> String {
    let inputs: Vec<String> = plan.inputs().iter().map(shape_of).collect();
    let inputs = inputs.join(", ");
    let name = match plan.operation() {
        Operation::Scan(source, _) => return source.name(),
        Operation::Unit => return "unit".into(),
        Operation::Project(_) => return inputs,
        Operation::Filter(_) => return inputs + "'",
        Operation::Join(join) => {
            let kind = format!("{:?}", join.kind).to_lowercase();
            let marks = [(join.keys.is_empty(), " x"), (join.runs_left_first, "<")];
            marks
                .iter()
                .filter(|it| it.0)
                .fold(kind.split('(').next().unwrap().into(), |name: String, it| name + it.1)
        }
        Operation::Group { .. } => "group".into(),
        Operation::Window { .. } => "window".into(),
        Operation::Sort { limit, .. } => limit.map_or("sort".into(), |it| format!("top {it}")),
        Operation::Transduce(_) => "transduce".into(),
        Operation::Limit { .. } => "limit".into(),
        Operation::Union(_) => "union".into(),
        Operation::Iterate(_) => "iterate".into(),
        Operation::Delegate(_) => "delegate".into(),
        Operation::Shared(_) => "shared".into(),
        Operation::Repeat { .. } => "repeat".into(),
    };
    format!("{name}({inputs})")
}

/// Each case is a query, and then its shape on a line that starts with `=>`.
#[track_caller]
fn check(cases: &str) {
    let mut query = String::new();
    let mut wrong = Vec::new();
    for line in cases.lines().map(str::trim) {
        let Some(expected) = line.strip_prefix("=> ") else {
            query = format!("{query} {line}");
            continue;
        };
        let shape = shape_of(&planned(&query));
        wrong
            .extend((shape != expected).then(|| format!("{query}\n  is {shape}\n not {expected}")));
        query.clear();
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn tpch_has_no_product_and_no_domain_join() {
    let queries = Session::statements(include_str!("../../../benches/peers/tpch.sql")).unwrap();
    for (query, number) in queries.into_iter().zip(1..) {
        let shape = shape_of(&planned(query));
        println!("Q{number} {shape}");
        // These compare with a single row, or ask for one.
        assert!(!shape.contains(" x") || [7, 11, 22].contains(&number), "Q{number}: {shape}");
        assert!(!shape.contains("shared") || number == 15, "Q{number}: {shape}");
        assert!(!shape.contains("single") && !shape.contains("mark"), "Q{number}: {shape}");
        let part = match number {
            4 => "semi<(orders', lineitem')",
            13 => "left(customer, group(orders'))",
            17 => "inner(group(lineitem), part')",
            18 => "semi(orders, group(lineitem)')",
            19 => "inner(lineitem', part')",
            20 => "semi(partsupp, part')",
            21 => "anti<(",
            22 => "anti<(",
            _ => "",
        };
        assert!(shape.contains(part), "Q{number}: {shape}");
    }
}

#[test]
fn subqueries_need_a_domain_only_where_equalities_do_not_do() {
    check(
        "select id from big b where exists (select * from small s where s.k = b.k and s.v > 3)
        => semi(big, small')
        select id from big b where not exists (select * from small s where s.k = b.k and s.v < b.v)
        => anti(big, small)
        select (select count(*) from small s where s.k = b.k) from big b
        => left(big, group(small))
        select (select v from small s where s.id = b.k) from big b
        => left(big, small)
        select (select v from small s where s.k = b.k) from big b
        => single(big, small)
        select (select v from small s where s.k = b.k order by id limit 1) from big b
        => left(big, window(small)')
        select (select sum(v) from small s where s.k < b.k) from big b
        => left(big, group(inner x(small, group(big))))
        select id, (select max(v) from small) from big
        => left x(big, group(small))
        select id from big b where exists (select * from small s where s.v > b.v)
        => semi x(big, group(small))",
    );
}

#[test]
fn not_in_looks_only_for_the_nulls_that_there_may_be() {
    check(
        "select v from big where id not in (select id from small)
        => anti(big, small)
        select v from big where id not in (select k from small where k > 0)
        => anti(big, small')
        select v from big where id not in (select k from small)
        => anti(anti x(big, limit(small')), small)
        select k in (select id from small) from big
        => mark x(mark(big, small), limit(small))
        select v from big where v = 1 or k in (select k from small)
        => mark(big, small)'",
    );
}

#[test]
fn filters_go_down_as_far_as_is_right() {
    check(
        "select count(*) from big b, small s where b.k = s.id and s.id < 10
        => group(inner(big', small'))
        select count(*) from big b, small s
        where b.k = s.id and b.v = 1 and s.v = 2 or b.k = s.id and b.v = 3 and s.v = 4
        => group(inner(big', small'))
        select count(*) from big b left join small s on b.k = s.k where s.v > 5
        => group(inner(big, small'))
        select b.v from big b left join small s on b.k = s.k where s.v > 5
        => left(big, small')'
        select b.v from big b left join small s on b.k = s.k and b.v = 1 where s.v is null
        => left(big, small)'
        select b.v from big b left join small s on b.k = s.k where s.k is null
        => anti(big, small)
        select s.v from big b full join small s on b.k = s.k where b.v > 5
        => left(big', small)
        select * from (select k, sum(v) total from big group by k) where k = 1 and total > 2
        => group(big')'
        select * from (select k, v, rank() over (partition by k order by v) from big) where k = 1
        => window(big')
        select * from (select k, v, rank() over (partition by k order by v) from big) where v = 1
        => window(big)'
        select * from (select k from big limit 5) where k = 1
        => limit(big)'
        select * from (select k from big union all select k from small) where k = 1
        => union(big', small')",
    );
}

#[test]
fn what_may_fault_or_vary_stays_behind_the_joins_before_it() {
    let text = |query: &str| {
        explain(&planned(&format!("select count(*) from big b, small s where {query}")), &[])
    };
    assert!(text("b.k = s.id and b.s::int > 0").contains("Hash join on k = id where "));
    assert!(!text("b.s::int > 0 and b.k = s.id").contains(" where "));
    assert!(!text("b.k = s.k and b.id = s.id + 1").contains(" where "));
    check(
        "select count(*) from big b, small s where b.k = s.id and random() < 0.5
        => group(inner(big, small)')
        select count(*) from big b, small s where b.k = s.id and b.v * 2 > 10
        => group(inner(big', small))
        select 1 from big b left join small s on b.v = 1 and b.s::bigint = s.k
        => left(big, small)
        select * from (select random() r from big) where r < 0.5
        => big'",
    );
    let mut session = crate::session();
    let script = "create table t as select * from (values (1, '5'), (2, 'five')) t(k, s);
        select s::int, case when k > 5 then 'x'::int end, (select sum(s::int) from t u where u.k = o.j)
        from t, (values (1)) o(j) where k = j and s::int > 0";
    assert_eq!(crate::answer(&mut session, script, &Parameters::default()).unwrap(), "5 NULL 5");
}

#[test]
fn needless_work_is_dropped() {
    check(
        "select b.v from big b left join small s on b.k = s.id
        => big
        select b.v from big b left join small s on b.k = s.k
        => left(big, small)
        select sum(v) from (select * from big order by k)
        => group(big)
        select string_agg(s) from (select * from big order by k)
        => group(sort(big))
        select v + 1 from (select * from big order by k) limit 3
        => top 3(big)
        select id, count(*) from big group by id
        => big
        select v from big where k in (select distinct k from small)
        => semi(big, small)
        select v from big where 1 > 2
        => limit(big)
        with c as (select k, sum(v) from big group by k) select * from c where k = 1
        => group(big')",
    );
    let text =
        explain(&planned("select k, k + 1, sum(v), sum(v), avg(v) from big group by all"), &[]);
    assert!(text.contains("Group by k: ") && text.matches("sum(v) as").count() <= 1, "{text}");
}

#[test]
fn distinct_folds_take_groupings_of_their_own() {
    check(
        "select k, count(distinct v), sum(distinct v) from big group by k
        => group(group(big))
        select k, max(distinct v), count(*) from big group by k
        => group(big)
        select k, count(distinct v), count(*) from big where v > 1 group by k
        => inner(group(group(big')), group(big'))
        select k, count(distinct v), count(*) from big where s like '%a%' group by k
        => inner(group(group(shared(big'))), group(shared(big')))",
    );
}

#[test]
fn rows_are_folded_before_a_join_that_only_looks_up_keys() {
    check(
        "select s.id, s.s, sum(b.v) from big b join small s on b.k = s.id group by all
        => inner(group(big), small)
        select s.s, sum(b.v) from big b join small s on b.k = s.id group by all
        => group(inner(big, small))
        select s.id, s.s, sum(b.s::int) from big b join small s on b.k = s.id group by all
        => group(inner(big, small))",
    );
}

#[test]
fn a_small_left_side_saves_work_on_the_right() {
    check(
        "select (select sum(v) from big b where b.id = s.k) from small s
        => left<(small, big)
        select v from small s where s.id < 5 and exists (select * from big b where b.s = s.s)
        => semi(small', semi(big, small'))
        select (select sum(v) from big b where b.k = s.id) from small s order by s.v limit 3
        => top 3(left<(top 3(small), group(big)))
        select (select sum(v) from big b where b.k = s.id) from small s order by 1 limit 3
        => top 3(left(small, group(big)))",
    );
}

#[test]
fn a_function_is_explained_by_its_name() {
    let text =
        explain(&planned("select o_custkey from orders where year(o_orderdate) = 1995"), &[]);
    assert!(text.contains("Filter year(o_orderdate) = 1995  (~"), "{text}");
}

#[test]
fn a_composite_key_is_not_taken_for_two() {
    let query = "select l_tax from lineitem, partsupp where l_partkey = ps_partkey and l_suppkey = ps_suppkey";
    let text = explain(&planned(query), &[]);
    assert!(text.lines().next().unwrap().ends_with("(~6,000,000 rows)"), "{text}");
}
