// spelter.h as a C user meets it: data, fragments, evaluation, settings, and every kind of error.

#include <pthread.h>
#include <threads.h>

#include "support.h"

static const int64_t numbers[] = {3, 1, 4, 1, 5};

static void scalars_of_every_type_come_back(void) {
  const char *types[] = {"bool", "i8",  "u8",  "i16", "u16", "i32",
                         "u32",  "f32", "i64", "u64", "f64"};
  const size_t widths[] = {1, 1, 1, 2, 2, 4, 4, 4, 8, 8, 8};
  for (size_t at = 0; at < COUNT(types); at++) {
    unsigned char given[8] = {1, 0x82, 3, 0xc4, 5, 6, 7, 0xc8}, got[9] = {0};
    SpelterLazy *scalar;
    OK(spelter_scalar(types[at], given, &scalar));
    CHECK(has_type(kept(scalar), types[at]));
    OK(spelter_get_scalar(evaluated(scalar), types[at], got));
    CHECK(!memcmp(given, got, widths[at]) && got[widths[at]] == 0);
  }
}

static void count_release(void *count) { ++*(int *)count; }

static void a_column_is_borrowed_until_nothing_needs_it(void) {
  int releases = 0;
  SpelterLazy *data, *copy;
  OK(spelter_column("i64", numbers, 5, count_release, &releases, &data));
  CHECK(address_of(data, "i64") == numbers);
  OK(spelter_lazy_clone(APPLY("|v: vec[i64]| slice(v, 1L, 2L)", data), &copy));
  spelter_lazy_free(data);
  free_kept();
  SpelterLazy *result = evaluated(copy);
  CHECK(releases == 0);
  spelter_lazy_free(copy);
  CHECK(releases == 1 && HOLDS(result, "i64", int64_t, 1, 4));

  FAILS(spelter_column("int", numbers, 5, count_release, &releases, &data), INVALID_ARGUMENT,
        "`int`");
  FAILS(spelter_column("i64", numbers, 5, count_release, &releases, NULL), NULL_ARGUMENT, "`out`");
  CHECK(releases == 3 && data == NULL);
  CHECK(as_i64(evaluated(APPLY("|v: vec[i64]| sum(v)", column("i64", NULL, 0)))) == 0);
}

static void structs_and_nested_vectors_go_both_ways(void) {
  const float weights[] = {0.5f, 1.5f, 2.5f, 3.5f, 4.5f};
  const size_t offsets[] = {1, 3, 3, 5}, *ends;
  const int64_t factor = 10;
  size_t length;
  SpelterLazy *pairs, *groups, *scale, *both, *items;
  OK(spelter_zip(LIST(COLUMN("i64", numbers), COLUMN("f32", weights)), 2, &pairs));
  OK(spelter_nested(offsets, 3, kept(pairs), &groups));
  OK(spelter_scalar("i64", &factor, &scale));
  OK(spelter_struct(LIST(kept(groups), kept(scale)), 2, &both));
  CHECK(has_type(kept(both), "{vec[vec[{i64, f32}]], i64}"));
  SpelterLazy *result =
      evaluated(APPLY("|s: {vec[vec[{i64, f32}]], i64}| {len(s.$0), map(s.$0, |g| map(g, |p| "
                      "{p.$1, p.$0 * s.$1}))}",
                      both));
  CHECK(as_i64(field(result, 0)) == 3);
  OK(spelter_get_nested(field(result, 1), &ends, &length, &items));
  CHECK(length == 3 && !memcmp(ends, (size_t[]){0, 2, 2, 4}, 4 * sizeof *ends));
  CHECK(HOLDS(field(kept(items), 0), "f32", float, 1.5f, 2.5f, 3.5f, 4.5f));
  CHECK(HOLDS(field(items, 1), "i64", int64_t, 10, 40, 10, 50));
}

static void a_result_is_an_input_of_its_own_type(void) {
  SpelterLazy *counts = evaluated(
      APPLY("|v: vec[i64]| result(for(v, dictmerger[i64, i64, +], |b, i, x| merge(b, {x, 1L})))",
            COLUMN("i64", numbers)));
  CHECK(has_type(counts, "dict[i64, i64]") && has_type(field(counts, 0), "vec[i64]"));
  CHECK(as_i64(evaluated(APPLY("|d: dict[i64, i64]| lookup(d, 1L)", counts))) == 2);
}

static void handles_built_anew_compile_nothing(void) {
  spelter_clear_caches();
  for (size_t rows = 1; rows <= 5; rows++) {
    SpelterLazy *results[2];
    SpelterLazy *squares = APPLY("|v: vec[i64]| map(v, |x| x * x)", column("i64", numbers, rows));
    OK(spelter_evaluate(NULL, LIST(APPLY("|v: vec[i64]| sum(v)", squares), squares), 2, results));
    CHECK(as_i64(kept(results[0])) == ((int64_t[]){9, 10, 26, 27, 52})[rows - 1]);
    CHECK(holds(kept(results[1]), "i64", (int64_t[]){9, 1, 16, 1, 25}, rows * 8, 8));
    CHECK(spelter_cached_plans() == 1);
  }
}

static void settings_are_obeyed(void) {
  SpelterSettings *settings;
  SpelterLazy *result;
  char *plan;
  const SpelterLazy *big = apply("big",
                                 "|| map(result(for(rangeiter(0L, 100000L, 1L), appender[i64], "
                                 "|b, i, x| merge(b, x))), |x| x + 1L)",
                                 NULL, 0);
  OK(spelter_settings_new(&settings));
  OK(spelter_settings_set(settings, "threads", "3"));
  OK(spelter_settings_set(settings, "isa", "scalar"));
  OK(spelter_explain(settings, &big, 1, &plan));
  CHECK(strstr(plan, "scalar, 3 threads") && strstr(plan, "(big:1)"));
  spelter_string_free(plan);
  OK(spelter_settings_set(settings, "memory_limit", "100kB"));
  FAILS(spelter_evaluate(settings, &big, 1, &result), OUT_OF_MEMORY, "the limit is 100000");
  FAILS(spelter_settings_set(settings, "threads", "many"), INVALID_ARGUMENT, "`many`");
  FAILS(spelter_settings_set(settings, "colour", "red"), INVALID_ARGUMENT, "`colour`");
  spelter_settings_free(settings);
}

static void *cancel_soon(void *settings) {
  thrd_sleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
  OK(spelter_cancel(settings));
  // Each thread has its own last error.
  CHECK(!strcmp(spelter_last_error(), ""));
  return NULL;
}

static void another_thread_cancels(void) {
  SpelterSettings *settings;
  SpelterLazy *result;
  pthread_t canceller;
  SpelterLazy *data = COLUMN("i64", numbers);
  OK(spelter_settings_new(&settings));
  CHECK(!pthread_create(&canceller, NULL, cancel_soon, settings));
  SpelterLazy *endless = APPLY("|v: vec[i64]| iterate(0L, |x| {x + 2L, x != len(v)})", data);
  FAILS(spelter_evaluate(settings, LIST(endless), 1, &result), CANCELLED, "cancelled");
  CHECK(!pthread_join(canceller, NULL));
  OK(spelter_resume(settings));
  SpelterLazy *ending = APPLY("|v: vec[i64]| iterate(1L, |x| {x + 2L, x != len(v)})", data);
  OK(spelter_evaluate(settings, LIST(ending), 1, &result));
  CHECK(as_i64(kept(result)) == 7);
  spelter_settings_free(settings);
}

static void errors_name_the_fragment_and_the_place(void) {
  SpelterFragment *fragment;
  FAILS(spelter_fragment_new("typo", "|x: i64|\n  x + y", &fragment), COMPILE_ERROR, "typo:2:7");
  FAILS(spelter_fragment_new("bytes", "\xff", &fragment), INVALID_ARGUMENT, "UTF-8");
  CHECK(fragment == NULL);
  SpelterLazy *less = APPLY("|v: vec[i64]| map(v, |x| x - 1L)", COLUMN("i64", numbers));
  SpelterLazy *ratios = apply("ratios", "|v: vec[i64]|\n\n  map(v, |x| 6L / x)", LIST(less), 1);
  SpelterLazy *results[2] = {less, less};
  FAILS(spelter_evaluate(NULL, LIST(less, ratios), 2, results), FAULT, "ratios:3:14");
  CHECK(strstr(spelter_last_error(), "division by zero") && !results[0] && !results[1]);
}

static void wrong_types_are_refused_at_once(void) {
  SpelterFragment *total;
  SpelterLazy *out, *data = COLUMN("i64", numbers), *computed = APPLY("|v: vec[i64]| v", data);
  const void *values;
  const size_t *offsets;
  size_t length;
  double value;
  OK(spelter_fragment_new("total", "|v: vec[f64]| sum(v)", &total));
  FAILS(spelter_apply(total, LIST(data), 1, &out), WRONG_TYPE,
        "`v` of `total` must be vec[f64], not vec[i64]");
  FAILS(spelter_apply(total, NULL, 0, &out), WRONG_TYPE, "takes 1 argument, not 0");
  spelter_fragment_free(total);
  FAILS(spelter_get_scalar(data, "f64", &value), WRONG_TYPE, "expected f64, found vec[i64]");
  FAILS(spelter_get_column(data, "u64", &values, &length), WRONG_TYPE, "expected vec[u64]");
  FAILS(spelter_get_column(computed, "i64", &values, &length), WRONG_TYPE, "evaluate it first");
  FAILS(spelter_get_field(data, 0, &out), WRONG_TYPE, "a struct");
  FAILS(spelter_get_nested(data, &offsets, &length, &out), WRONG_TYPE, "a vector of vectors");
  FAILS(spelter_struct(LIST(computed), 1, &out), WRONG_TYPE, "evaluate it first");
}

static void bad_data_is_refused_at_once(void) {
  SpelterLazy *out, *data = COLUMN("i64", numbers);
  FAILS(spelter_zip(LIST(data, column("i64", numbers, 2)), 2, &out), INVALID_ARGUMENT,
        "column 1 has 2 rows");
  FAILS(spelter_zip(NULL, 0, &out), INVALID_ARGUMENT, "needs a field");
  FAILS(spelter_struct(NULL, 0, &out), INVALID_ARGUMENT, "needs a field");
  FAILS(spelter_nested((size_t[]){0, 3, 2}, 2, data, &out), INVALID_ARGUMENT, "row 1");
  FAILS(spelter_nested((size_t[]){0, 6}, 1, data, &out), INVALID_ARGUMENT, "there are 5 items");
  FAILS(spelter_column("i64", numbers, (size_t)-1, NULL, NULL, &out), INVALID_ARGUMENT,
        "longer than memory");
  FAILS(spelter_evaluate(NULL, NULL, 0, &out), INVALID_ARGUMENT, "at least one");
  OK(spelter_struct(LIST(data), 1, &out));
  FAILS(spelter_get_field(kept(out), 1, &data), INVALID_ARGUMENT, "no field 1");
  SpelterLazy *deep = out;
  while (spelter_struct(LIST(deep), 1, &out) == SPELTER_STATUS_OK) deep = kept(out);
  CHECK(strstr(spelter_last_error(), "64 deep") != NULL);
}

#define IS_NULL(call, name) FAILS(call, NULL_ARGUMENT, "`" name "` is null")

static void null_is_an_error(void) {
  SpelterFragment *fragment;
  SpelterLazy *out, *data = COLUMN("i64", numbers);
  const void *values;
  const size_t *offsets;
  size_t length;
  char *text;
  IS_NULL(spelter_scalar(NULL, numbers, &out), "type");
  IS_NULL(spelter_scalar("i64", NULL, &out), "value");
  IS_NULL(spelter_column("i64", NULL, 1, NULL, NULL, &out), "values");
  IS_NULL(spelter_struct(NULL, 1, &out), "fields");
  IS_NULL(spelter_zip(LIST(data, NULL), 2, &out), "columns[1]");
  IS_NULL(spelter_nested(NULL, 0, data, &out), "offsets");
  IS_NULL(spelter_nested((size_t[]){0}, 0, NULL, &out), "elements");
  IS_NULL(spelter_get_scalar(NULL, "i64", &length), "handle");
  IS_NULL(spelter_get_scalar(data, "i64", NULL), "value");
  IS_NULL(spelter_get_column(NULL, "i64", &values, &length), "handle");
  IS_NULL(spelter_get_column(data, "i64", &values, NULL), "length");
  IS_NULL(spelter_get_field(NULL, 0, &out), "handle");
  IS_NULL(spelter_get_nested(NULL, &offsets, &length, &out), "handle");
  IS_NULL(spelter_fragment_new("name", NULL, &fragment), "text");
  IS_NULL(spelter_fragment_new("name", "|| 1", NULL), "out");
  IS_NULL(spelter_apply(NULL, LIST(data), 1, &out), "fragment");
  IS_NULL(spelter_lazy_clone(NULL, &out), "handle");
  IS_NULL(spelter_type(NULL, &text), "handle");
  IS_NULL(spelter_type(data, NULL), "out");
  IS_NULL(spelter_evaluate(NULL, LIST(NULL), 1, &out), "handles[0]");
  IS_NULL(spelter_evaluate(NULL, LIST(data), 1, NULL), "results");
  IS_NULL(spelter_explain(NULL, NULL, 1, &text), "handles");
  IS_NULL(spelter_settings_new(NULL), "out");
  IS_NULL(spelter_settings_set(NULL, "threads", "1"), "settings");
  IS_NULL(spelter_cancel(NULL), "settings");
  IS_NULL(spelter_resume(NULL), "settings");
  spelter_lazy_free(NULL);
  spelter_fragment_free(NULL);
  spelter_settings_free(NULL);
  spelter_string_free(NULL);
}

int main(void) {
  void (*tests[])(void) = {
      scalars_of_every_type_come_back,
      a_column_is_borrowed_until_nothing_needs_it,
      structs_and_nested_vectors_go_both_ways,
      a_result_is_an_input_of_its_own_type,
      handles_built_anew_compile_nothing,
      settings_are_obeyed,
      errors_name_the_fragment_and_the_place,
      another_thread_cancels,
      wrong_types_are_refused_at_once,
      bad_data_is_refused_at_once,
      null_is_an_error,
  };
  for (size_t at = 0; at < COUNT(tests); at++) {
    tests[at]();
    free_kept();
  }
  spelter_clear_caches();
}
