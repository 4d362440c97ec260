-- On TPC-H's tables, or on the events and users of queries.py. Each result has one right order.

-- text_contains
select l_shipmode, count(*) as n from lineitem
where l_comment like '%ironic%' or l_comment like 'furious%'
group by l_shipmode order by l_shipmode;

-- text_case
select count(*) as n, max(length(o_comment)) as longest from orders
where upper(o_comment) like '%BOLD PACK%' and o_clerk <> 'Clerk#000000001';

-- text_regex
select count(*) as n from orders where o_comment ~ '.*(quick|slow)ly [a-f]+ .*';

-- text_keys
select substring(l_comment from 1 for 6) as start, count(*) as n from lineitem
group by substring(l_comment from 1 for 6) order by n desc, start limit 20;

-- text_top
select o_comment, o_orderkey from orders order by o_comment desc, o_orderkey limit 50;

-- text_urls
select url, count(*) as n, avg(millis) as millis from events where url like '%/shop/%'
group by url order by n desc, url limit 20;

-- distinct_one
select count(distinct l_partkey) as parts from lineitem;

-- distinct_several
select l_returnflag, count(distinct l_suppkey) as suppliers, count(distinct l_orderkey) as orders,
  sum(l_quantity) as quantity
from lineitem group by l_returnflag order by l_returnflag;

-- distinct_text
select count(distinct o_comment) as comments from orders;

-- distinct_users
select city, count(distinct user_id) as n from events where city is not null
group by city order by city;

-- window_top
select o_orderpriority, count(*) as n, sum(o_totalprice) as total
from (
  select o_orderpriority, o_totalprice,
    row_number() over (partition by o_custkey order by o_totalprice desc, o_orderkey) as place
  from orders) as ranked
where place <= 3 group by o_orderpriority order by o_orderpriority;

-- window_running
select max(so_far) as most, avg(so_far) as mean
from (
  select sum(o_totalprice) over (partition by o_clerk order by o_orderkey) as so_far
  from orders) as running;

-- window_share
select count(*) as n
from (select l_quantity, avg(l_quantity) over (partition by l_suppkey) as mean from lineitem) as t
where l_quantity > 1.9001 * mean;

-- window_lag
select count(*) as slower
from (
  select millis, lag(millis) over (partition by user_id order by id) as earlier
  from events where user_id is not null) as steps
where millis > 2 * earlier;

-- skewed_group
select user_id, count(*) as n, max(millis) as slowest from events where user_id is not null
group by user_id order by n desc, user_id limit 20;

-- skewed_join
select home, count(*) as n, avg(age) as age from events join users using (user_id)
group by home order by home;

-- skewed_median
select rating, median(cast(millis as double)) as millis from events where rating is not null
group by rating order by rating;

-- nulls_group
select city, count(*) as n, count(amount) as sales, avg(amount) as amount, avg(rating) as rating
from events group by city order by city nulls last;

-- nulls_filter
select count(*) as n, sum(coalesce(amount, 1) * coalesce(rating, 3)) as weight from events
where (rating > 3 or amount > 20) and city is null;

-- nulls_outer
select age, count(*) as n, count(home) as known
from events left join users on events.user_id = users.user_id
group by age order by age nulls last;

-- time_buckets
select extract(month from seen) as month, extract(hour from seen) as hour, count(*) as n,
  avg(millis) as millis
from events group by extract(month from seen), extract(hour from seen) order by month, hour;

-- small_filter
select id, url, millis from events where millis > 500 and rating is not null order by id;

-- small_group
select rating, count(*) as n, avg(millis) as millis from events
group by rating order by rating nulls last;

-- small_join
select home, sum(millis) as millis from events join users using (user_id)
group by home order by millis desc, home limit 10;
